use std::sync::Arc;

use weir_edge::BodyError;

use super::new_id;
use super::words::Words;
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Agent;
use crate::store::{NewEvent, Published, Tx};
use crate::text::{check_length, check_name};

const MAX_SESSION_ID: usize = 256;

pub struct Publication {
    pub event_type_id: String,
    pub payload: String,
    pub session_id: Option<String>,
    pub idempotency_key: Option<String>,
    pub traceparent: Option<String>,
}

/// Stores all of the events, in order, or none.
pub async fn publish(app: &App, agent: &Agent, publications: Vec<Publication>) -> Result<Vec<Published>> {
    let mut events = Vec::with_capacity(publications.len());
    for publication in publications {
        events.push(prepare(app, agent, publication).await?);
    }
    // A write that is waiting outlives a caller who hangs up, so it holds its own share of the memory.
    let bytes = events.iter().map(|event| event.payload.len() + event.words.len()).sum();
    let batch = Arc::new((events, app.limits.buffers.reserve(bytes).ok_or(BodyError::NoRoom)?));
    let max_backlog = app.settings.max_backlog;
    app.store
        .write(move |tx| async move {
            let (events, _memory) = &*batch;
            match &events[..] {
                [only] => tx.lock_session(&only.session_id).await?,
                _ => tx.lock_all_sessions().await?,
            }
            let mut answers = Vec::with_capacity(events.len());
            for event in events {
                answers.push(fan_out(&tx, event, max_backlog).await?);
            }
            Ok(answers)
        })
        .await
}

async fn prepare(app: &App, agent: &Agent, publication: Publication) -> Result<NewEvent> {
    let Publication { event_type_id, payload, session_id, idempotency_key, traceparent } = publication;
    check_name("eventTypeId", &event_type_id)?;
    agent.check_scope(&event_type_id)?;
    check_length("Idempotency-Key", idempotency_key.as_deref().unwrap_or_default(), 256)?;
    let compiled = app.schemas.get(&app.store, &event_type_id).await?;
    let checking = app.schemas.check(compiled, "payload", payload, |compiled, value| {
        let session_id =
            session_id.filter(|id| !id.is_empty()).or_else(|| compiled.session_key(value)).unwrap_or_else(new_id);
        check_length("The session id", &session_id, MAX_SESSION_ID)?;
        if session_id.contains('\0') {
            return Err(Error::invalid("invalid_session_id", "The session id must not hold a NUL character."));
        }
        let words = Words::of_message(&session_id, value).into_text();
        Ok((session_id, words))
    });
    let (payload, (session_id, words)) = checking.await?;
    let traceparent = traceparent.filter(|header| is_traceparent(header));
    Ok(NewEvent {
        id: new_id(),
        event_type_id,
        session_id,
        publisher: agent.id.clone(),
        idempotency_key,
        traceparent,
        payload,
        words,
    })
}

/// W3C Trace Context has a receiver ignore a malformed header.
fn is_traceparent(header: &str) -> bool {
    let is_hex =
        |part: &str, len| part.len() == len && part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let is_id = |part: &str, len| is_hex(part, len) && part.bytes().any(|byte| byte != b'0');
    matches!(header.split('-').collect::<Vec<_>>()[..],
        [version, trace, span, flags] if is_hex(version, 2) && version != "ff" && is_id(trace, 32) && is_id(span, 16) && is_hex(flags, 2))
}

async fn fan_out(tx: &Tx, event: &NewEvent, max_backlog: i64) -> Result<Published> {
    let has_room = tx.backlog().await? < max_backlog;
    let subscribers = if has_room { tx.insert_event(event).await? } else { None };
    let Some(subscribers) = subscribers else {
        // A repeat gets its first answer, even when there is no room for anything new.
        return tx.published(&event.publisher, event.idempotency_key.as_deref()).await?.ok_or_else(|| {
            let detail = format!("{max_backlog} messages are unresolved, which is Messages:MaxBacklog. Work some off or skip them, then retry.");
            Error::unavailable("backlog_full", detail)
        });
    };
    if subscribers.is_empty() {
        tx.enqueue(event, None, &new_id()).await?;
    }
    for endpoint in &subscribers {
        tx.enqueue(event, Some(endpoint), &new_id()).await?;
    }
    Ok(Published {
        event_id: event.id.clone(),
        session_id: event.session_id.clone(),
        subscribers: subscribers.len() as i64,
    })
}
