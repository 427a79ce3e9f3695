//! What the holder of a lease may do: renew it, or end it.

use weir_model::{Status, Timestamp};

use super::attempts::{self, Failure};
use super::{MessageRef, receive};
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Agent;
use crate::store::{Record, Tx};
use crate::text::cut;

const MAX_RESULT: usize = 4 * 1024;

fn lease_lost() -> Error {
    Error::invalid(
        "lease_lost",
        "You no longer hold this message's lease, and someone else may have it. Drop it, and receive again.",
    )
}

/// Another endpoint's message looks the same as one that does not exist.
async fn lock_own(tx: &Tx, agent: &Agent, at: &MessageRef) -> Result<Record> {
    let found = tx.lock_message(&at.event_id, &at.message_id).await?;
    let record = found.filter(|record| record.message.endpoint_id == agent.id).ok_or_else(lease_lost)?;
    agent.check_scope(&record.message.event_type_id)?;
    Ok(record)
}

fn holds_lease(tx: &Tx, Record { message, .. }: &Record, at: &MessageRef) -> bool {
    message.status == Status::Processing && message.message_id == at.message_id && message.due_at > Some(tx.now())
}

pub async fn renew(app: &App, agent: &Agent, at: MessageRef, lease_seconds: Option<i64>) -> Result<Timestamp> {
    let (agent, lease) = (agent.clone(), receive::lease_seconds(lease_seconds)?);
    app.store
        .write(move |tx| async move {
            let before = lock_own(&tx, &agent, &at).await?;
            if !holds_lease(&tx, &before, &at) {
                return Err(lease_lost());
            }
            let (mut after, until) = (before.clone(), tx.now().plus_seconds(lease));
            after.message.due_at = Some(until);
            tx.save(&before, after).await?;
            Ok(until)
        })
        .await
}

pub async fn complete(app: &App, agent: &Agent, at: MessageRef, result: Option<&str>) -> Result<()> {
    let (agent, result) = (agent.clone(), result.map(|result| cut(result, MAX_RESULT)));
    app.store
        .write(move |tx| async move {
            let record = lock_own(&tx, &agent, &at).await?;
            if holds_lease(&tx, &record, &at) {
                return attempts::complete(&tx, record, result.as_deref()).await;
            }
            let is_repeat = record.message.status == Status::Completed && record.message.message_id == at.message_id;
            if is_repeat { Ok(()) } else { Err(lease_lost()) }
        })
        .await
}

pub async fn fail(
    app: &App,
    agent: &Agent,
    at: MessageRef,
    error_type: Option<&str>,
    error_text: Option<&str>,
) -> Result<()> {
    let error_text = error_text.filter(|text| !text.trim().is_empty());
    let error_text = error_text.ok_or_else(|| {
        Error::invalid("missing_value", "The outcome \"fail\" needs an errorText that says what went wrong.")
    })?;
    let (own_app, agent, failure) = (app.clone(), agent.clone(), Failure::new(error_type, error_text));
    app.store
        .write(move |tx| async move {
            let record = lock_own(&tx, &agent, &at).await?;
            if holds_lease(&tx, &record, &at) {
                return attempts::fail(&own_app, &tx, record, &failure).await;
            }
            if tx.attempt_failed(&at.message_id).await? { Ok(()) } else { Err(lease_lost()) }
        })
        .await
}
