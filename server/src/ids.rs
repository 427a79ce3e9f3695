use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const COUNTER_BITS: u32 = 12;

/// A UUID of version 7, with a counter after its time (RFC 9562, 6.2), so that each new one goes at the end of an index.
/// An id is no secret, so it costs no system call.
pub fn new_id() -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_max((weir_edge::system_unix_ms() as u64) << COUNTER_BITS, Relaxed);
    let place = NEXT.fetch_add(1, Relaxed);
    let mut rest = [0; 10];
    // The builder writes the version over the four bits that belong to the time.
    rest[..2].copy_from_slice(&(place as u16).to_be_bytes());
    fastrand::fill(&mut rest[2..]);
    let id = uuid::Builder::from_unix_timestamp_millis(place >> COUNTER_BITS, &rest).into_uuid();
    id.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()).to_owned()
}

#[test]
fn each_id_sorts_after_the_last() {
    let ids = Vec::from_iter((0..10_000).map(|_| new_id()));
    assert!(ids.is_sorted_by(|one, next| one < next));
}
