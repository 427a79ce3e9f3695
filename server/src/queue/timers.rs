//! Ends the leases and retry delays that have run out.

use weir_model::life_cycle::Command;

use super::Queue;
use super::failure::group_id;
use crate::error::Result;
use crate::store::queue::{Actor, Change, Details};

const BATCH: i64 = 100;

impl Queue {
    /// It reads nothing unless one has.
    pub async fn sweep_due(&self) -> Result<()> {
        let signals = self.store.signals();
        while signals.take_due(self.store.now()) {
            self.sweep_batch().await.inspect_err(|_| signals.note_due(self.store.now()))?;
        }
        Ok(())
    }

    async fn sweep_batch(&self) -> Result<()> {
        let due = self.store.due_messages(self.store.now(), BATCH).await?;
        if !due.is_empty() {
            let failure = self
                .failure(Some("LeaseExpired"), "Five leases in a row ran out before the agent settled the message.");
            let changes = due.into_iter().map(|message| Change {
                command: Command::TimeUp { group: group_id(&message.endpoint_id, &failure) },
                event_id: message.event_id,
                message_id: message.message_id,
                by: Actor::Weir,
                details: Details::Failure(failure.clone()),
            });
            self.store.change(changes.collect()).await?;
        }
        if let Some(next) = self.store.next_due().await? {
            self.store.signals().note_due(next);
        }
        Ok(())
    }
}
