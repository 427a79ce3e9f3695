//! Whether a poll is likely to find work, known without a query: has anything become ready for it since the last
//! look that found nothing?

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;
use weir_model::as_prefix;

use super::{Changes, Wants};

/// Orders what has become ready, and the looks.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u64);

#[derive(Default)]
pub struct Prospects {
    known: Mutex<Known>,
    improved: watch::Sender<()>,
}

#[derive(Default)]
struct Known {
    now: Moment,
    anything_ready: Moment,
    endpoints: HashMap<String, Endpoint>,
}

#[derive(Default)]
struct Endpoint {
    /// For polls that take any type.
    whole: Seen,
    by_type: HashMap<String, Seen>,
    anything_ready: Moment,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    ready: Moment,
    /// When the last look that found nothing began.
    empty: Option<Moment>,
}

impl Prospects {
    pub(super) fn note(&self, changes: &Changes) {
        if changes.ready.is_empty() && changes.maybe_ready.is_empty() && !changes.unknown {
            return;
        }
        let mut known = self.known.lock();
        known.now.0 += 1;
        let now = known.now;
        if changes.unknown {
            known.anything_ready = now;
        }
        for id in &changes.maybe_ready {
            known.endpoint(id).anything_ready = now;
        }
        for (id, types) in &changes.ready {
            let endpoint = known.endpoint(id);
            endpoint.whole.ready = now;
            for event_type in types.keys() {
                endpoint.by_type.entry(event_type.clone()).or_default().ready = now;
            }
        }
        drop(known);
        self.improved.send_replace(());
    }

    pub fn watch(&self) -> watch::Receiver<()> {
        self.improved.subscribe()
    }

    pub fn now(&self) -> Moment {
        self.known.lock().now
    }

    /// A look that began at `began` has left nothing ready.
    pub fn note_empty(&self, wants: &Wants, began: Moment) {
        let mut known = self.known.lock();
        let endpoint = known.endpoint(&wants.endpoint);
        if wants.event_types.is_empty() {
            endpoint.whole.empty = endpoint.whole.empty.max(Some(began));
        }
        for event_type in &wants.event_types {
            let seen = endpoint.by_type.entry(event_type.clone()).or_default();
            seen.empty = seen.empty.max(Some(began));
        }
    }

    /// True too if nobody has looked yet.
    pub fn may_have_work(&self, wants: &Wants) -> bool {
        let known = self.known.lock();
        let Some(endpoint) = known.endpoints.get(&wants.endpoint) else { return true };
        let anything_ready = known.anything_ready.max(endpoint.anything_ready);
        let is_unseen = |seen: Seen| {
            let last_ready = seen.ready.max(anything_ready);
            let last_empty = seen.empty.max(endpoint.whole.empty);
            last_empty.is_none_or(|last_empty| last_ready > last_empty)
        };
        let seen_of = |pattern: &String| {
            let own = endpoint.by_type.get(pattern).copied().unwrap_or_default();
            // Whatever has become ready may be covered by a prefix.
            if as_prefix(pattern).is_some() { Seen { ready: endpoint.whole.ready, ..own } } else { own }
        };
        match &wants.event_types[..] {
            [] => is_unseen(endpoint.whole),
            patterns => patterns.iter().map(seen_of).any(is_unseen),
        }
    }
}

impl Known {
    fn endpoint(&mut self, id: &str) -> &mut Endpoint {
        self.endpoints.entry(id.to_owned()).or_default()
    }
}
