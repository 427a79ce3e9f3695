use weir_edge::BodyError;

use super::Queue;
use super::schemas::Checked;
use crate::error::{Error, Result};
use crate::ids::new_id;
use crate::rights::Agent;
use crate::store::queue::{NewEvent, Publish, Published};
use crate::text::{check_length, check_name, check_range};

const MAX_SESSION_ID: usize = 256;
const MAX_BATCH: usize = 1_000;

pub struct Publication {
    pub event_type_id: String,
    pub payload: String,
    pub session_id: Option<String>,
    pub idempotency_key: Option<String>,
    pub traceparent: Option<String>,
    /// A CloudEvent's, as a JSON object.
    pub attributes: Option<String>,
}

impl Queue {
    pub async fn publish(&self, agent: &Agent, publication: Publication) -> Result<Published> {
        let event = self.prepare(agent, publication).await?;
        self.store_events(agent, vec![event]).await?.pop().ok_or_else(|| Error::internal("a publish gave no answer"))
    }

    /// Stores all of the events, in order, or none. An error names the index of the event at fault.
    pub async fn publish_batch(&self, agent: &Agent, publications: Vec<Publication>) -> Result<Vec<Published>> {
        check_range("The number of events in a batch", publications.len(), 0..=MAX_BATCH)?;
        let mut events = Vec::with_capacity(publications.len());
        for (index, publication) in publications.into_iter().enumerate() {
            let name_it = |error: Error| Error { detail: format!("events[{index}]: {}", error.detail), ..error };
            events.push(self.prepare(agent, publication).await.map_err(name_it)?);
        }
        self.store_events(agent, events).await
    }

    async fn store_events(&self, agent: &Agent, events: Vec<NewEvent>) -> Result<Vec<Published>> {
        let count = events.len();
        let bytes = events.iter().map(|event| event.payload.len()).sum();
        let memory = self.buffers.reserve(bytes).ok_or(BodyError::NoRoom)?;
        let _room = self.words.make_room(bytes).await;
        let publish = Publish {
            publisher: agent.id.clone(),
            events,
            max_backlog: self.settings.max_backlog,
            only_to: None,
            audit: None,
            memory: Some(memory),
        };
        let published = self.store.publish(publish).await?;
        self.words.note_events(count, bytes);
        Ok(published)
    }

    async fn prepare(&self, agent: &Agent, publication: Publication) -> Result<NewEvent> {
        let Publication { event_type_id, payload, session_id, idempotency_key, traceparent, attributes } = publication;
        check_name("eventTypeId", &event_type_id)?;
        agent.check_scope(&event_type_id)?;
        check_length("The idempotency key", idempotency_key.as_deref().unwrap_or_default(), 256)?;
        let checked = self.schemas.check(&self.store, &event_type_id, "payload", payload).await?;
        let session_id = session_id.filter(|id| !id.is_empty()).or(checked.session_key).unwrap_or_else(new_id);
        check_length("The session id", &session_id, MAX_SESSION_ID)?;
        if session_id.contains('\0') {
            return Err(Error::invalid("invalid_session_id", "The session id must not hold a NUL character."));
        }
        Ok(NewEvent {
            id: new_id(),
            event_type_id,
            session_id,
            idempotency_key,
            traceparent: traceparent.filter(|header| is_traceparent(header)),
            attributes,
            payload: checked.text,
        })
    }

    /// Checks an operator's edit against its type's schema.
    pub(crate) async fn check_edit(&self, event_type: &str, content: String) -> Result<Checked> {
        const FIELD: &str = "eventContent";
        self.schemas.check(&self.store, event_type, FIELD, content).await.map_err(|error| error.about(FIELD))
    }
}

/// W3C Trace Context has a receiver ignore a malformed header.
fn is_traceparent(header: &str) -> bool {
    let is_hex =
        |part: &str, len| part.len() == len && part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let is_id = |part: &str, len| is_hex(part, len) && part.bytes().any(|byte| byte != b'0');
    matches!(header.split('-').collect::<Vec<_>>()[..],
        [version, trace, span, flags] if is_hex(version, 2) && version != "ff" && is_id(trace, 32) && is_id(span, 16) && is_hex(flags, 2))
}
