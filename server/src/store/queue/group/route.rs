//! Gives a type's unrouted events to its first subscriber, a few in each transaction.

use std::collections::BTreeMap;

use super::Group;
use crate::error::Result;
use crate::store::queue::{Opening, QueueTx, Route, SessionKey};
use crate::store::subscriptions::{END_INHERITANCE, REVISE_ENDPOINT};
use crate::store::tx::NEXT_REVISION;

const BATCH: usize = 200;

impl<'a, T: QueueTx> Group<'a, T> {
    /// True if more may be left.
    pub(super) async fn route(&mut self, Route { event_type, sessions }: &'a Route) -> Result<bool> {
        let Some(heir) = self.routing.heir(event_type).cloned() else { return Ok(false) };
        self.event_types.insert(event_type);
        let unrouted = self.tx.lock_unrouted(event_type, sessions.as_deref(), BATCH as i64).await?;

        let mut sessions = BTreeMap::new();
        for message in &unrouted {
            let key = SessionKey { endpoint_id: heir.clone(), session_id: message.session_id.clone() };
            sessions.entry(key).or_insert(&*message.event_id);
        }
        self.open(Opening { sessions: sessions.into_iter().collect(), ..Opening::default() }).await?;

        let has_more = unrouted.len() == BATCH;
        for message in unrouted {
            let seq = message.seq;
            self.set.add_message(message);
            self.set.place(seq, &heir)?;
        }
        Ok(has_more)
    }

    /// Once a type has a subscriber no more of it is left unrouted, so these were the last.
    pub(super) async fn end_routing(&mut self, event_type: &str) -> Result<()> {
        let Some(heir) = self.routing.heir(event_type).cloned() else { return Ok(()) };
        self.tx.execute(NEXT_REVISION, &[&"routing"]).await?;
        self.tx.execute(REVISE_ENDPOINT, &[&heir]).await?;
        self.tx.execute(END_INHERITANCE, &[&heir, &event_type]).await?;
        self.set.consequences.changes.routing = true;
        Ok(())
    }
}
