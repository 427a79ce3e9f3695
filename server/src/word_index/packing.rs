//! Turns a batch of events into a [`Pack`], if that spares the writer work.

use foldhash::HashMap;

use super::entries::Entries;
use crate::store::{Members, Pack, Span};

/// Fewer are quick to index singly, and many small packs would slow a search.
const FEWEST_EVENTS: usize = 100;
/// A pack's entry costs the writer about as much as so many of single events.
const COST_OF_AN_ENTRY: usize = 4;
/// This bounds the transaction that writes a pack, or writes it anew.
const MAX_ENTRIES: usize = 16_384;

/// `events` are in the order of their spans.
pub(super) fn pack(events: &[(Span, Entries)]) -> Option<Pack> {
    let [(first, _), .., (last, _)] = events else { return None };
    let span = Span { first_seq: first.first_seq, last_seq: last.last_seq };
    if events.len() < FEWEST_EVENTS || span.last_seq - span.first_seq > i64::from(Members::MAX_OFFSET) {
        return None;
    }
    let mut members = HashMap::<&str, Members>::default();
    let mut cost_singly = 0;
    for (own, entries) in events {
        let offset = u16::try_from(own.first_seq - span.first_seq).ok()?;
        for entry in entries.iter() {
            cost_singly += usize::from(members.entry(entry).or_default().push(offset));
        }
        if members.len() > MAX_ENTRIES {
            return None;
        }
    }
    let pays = members.len() * COST_OF_AN_ENTRY <= cost_singly;
    pays.then(|| Pack::new(span, members.into_iter().collect()))
}
