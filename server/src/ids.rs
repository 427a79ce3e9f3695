/// Ordered by time, so that new ones land together in an index. An id is no secret, so it costs no system call.
pub fn new_id() -> String {
    let mut random = [0; 10];
    fastrand::fill(&mut random);
    let id = uuid::Builder::from_unix_timestamp_millis(weir_edge::system_unix_ms() as u64, &random).into_uuid();
    id.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()).to_owned()
}
