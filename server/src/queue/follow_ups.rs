//! The events that a completing settle publishes, in its own commit.

use weir_edge::BodyError;
use weir_model::{MessageRef, Status};

use super::settle::lease_lost;
use super::{Publication, Queue, publish};
use crate::error::{Error, Kind, Result};
use crate::rights::Agent;
use crate::store::queue::{Change, MAX_MESSAGES_PER_PUBLISH, Publish, Rejection, Stored};

impl Queue {
    /// `None` if the message is not leased to this agent, so that a repeat succeeds whatever has become of the types.
    pub(super) async fn prepare_follow_ups(
        &self,
        agent: &Agent,
        at: &MessageRef,
        mut events: Vec<Publication>,
    ) -> Result<Option<Box<Publish>>> {
        let cause = self.store.message(&at.event_id, &at.message_id).await?;
        let Some(cause) = cause.filter(|it| it.endpoint_id == agent.id && it.message_id == at.message_id) else {
            return Ok(None);
        };
        match cause.status {
            Status::Processing => {}
            Status::Completed => return Ok(None),
            // It could be leased under this id before the commit, and then complete without them.
            _ => return Err(lease_lost()),
        }
        let origin = self.store.origin(&at.event_id).await?;
        for context in events.iter_mut().map(|event| &mut event.context) {
            context.correlation_id.get_or_insert_with(|| origin.correlation_id.clone());
            context.originating_message_id.get_or_insert_with(|| at.message_id.clone());
            context.traceparent = context.traceparent.take().or_else(|| origin.traceparent.clone());
        }
        Ok(Some(Box::new(Publish {
            publisher: agent.id.clone(),
            events: self.prepare_all(agent, "publish", events).await?,
            // A little more, or a queue that is full could never be worked off.
            max_backlog: self.settings.max_backlog + self.settings.max_backlog / 10 + 1,
            only_to: None,
            audit: None,
            memory: None,
        })))
    }

    /// It gives any follow-ups the bounds of one publish.
    pub(super) async fn commit_settlements(&self, mut changes: Vec<Change>) -> Result<Vec<Result<Stored, Rejection>>> {
        let events = || changes.iter().flat_map(|change| &change.follow_ups).flat_map(|publish| &publish.events);
        let count = events().count();
        if count == 0 {
            return if changes.is_empty() { Ok(Vec::new()) } else { self.store.change(changes).await };
        }
        let routing = self.store.routing();
        let messages: usize = events().map(|event| routing.subscribers(&event.event_type_id).len()).sum();
        if changes.len() > 1 && (count > publish::MAX_BATCH || messages > MAX_MESSAGES_PER_PUBLISH) {
            let detail = format!(
                "These settlements publish {count} events, which make {messages} messages, and the limits are {} and \
                 {MAX_MESSAGES_PER_PUBLISH}. Split the batch.",
                publish::MAX_BATCH
            );
            return Err(Error::new(Kind::TooLarge, "batch_too_large", detail));
        }
        let bytes = events().map(|event| event.payload.len()).sum();
        if let Some(first) = changes.iter_mut().find_map(|change| change.follow_ups.as_mut()) {
            first.memory = Some(self.buffers.reserve(bytes).ok_or(BodyError::NoRoom)?);
        }
        let _room = self.words.make_room(bytes).await;
        self.store.change(changes).await.inspect(|_| self.words.note_events(count, bytes))
    }
}
