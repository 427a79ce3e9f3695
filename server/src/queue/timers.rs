//! Ends the leases and retry delays that have run out.

use weir_model::life_cycle::Command;

use super::failure::Reading;
use super::{Complaint, GroupFinder, Queue};
use crate::error::Result;
use crate::store::queue::{Actor, Change, Details, Failure};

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
        let complaint = Complaint {
            error_type: Some("LeaseExpired".into()),
            error_text: "Five leases in a row ran out before the agent settled the message.".into(),
            fingerprint: None,
        };
        let mut groups = GroupFinder::new(&self.store);
        let mut changes = Vec::new();
        for message in due {
            let Reading { group_id, failure } =
                groups.place(&complaint, &message.endpoint_id, &message.event_id).await?;
            changes.push(Change {
                command: Command::TimeUp { group: group_id },
                event_id: message.event_id,
                message_id: message.message_id,
                by: Actor::Weir,
                details: Details::Failure(Failure { announces: self.settings.announces_groups, ..failure }),
            });
        }
        if !changes.is_empty() {
            self.store.change(changes).await?;
        }
        if let Some(next) = self.store.next_due().await? {
            self.store.signals().note_due(next);
        }
        Ok(())
    }
}
