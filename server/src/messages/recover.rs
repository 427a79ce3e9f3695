//! What an operator does to one message. Each change commits together with its audit row.

use weir_model::{Action, ErrorContent, HistoryKind, Message, Status};

use super::words::Words;
use super::{MessageRef, new_id, no_such_message};
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Operator;
use crate::store::{NewAudit, Record, Tx};
use crate::text;

pub const MAX_REASON: usize = 1_000;

async fn authorize(
    app: &App,
    operator: &Operator,
    action: Action,
    at: &MessageRef,
    reason: Option<&str>,
) -> Result<NewAudit> {
    let audit = operator.authorize_on(app, action, at.target()).await?;
    Ok(NewAudit { comment: text::optional("reason", reason, MAX_REASON)?, ..audit })
}

/// Locks the message, if `at` is its current id and its status allows the action.
async fn lock_current(tx: &Tx, at: &MessageRef, allows: fn(Status) -> bool) -> Result<Record> {
    let record = tx.lock_message(&at.event_id, &at.message_id).await?.ok_or_else(no_such_message)?;
    let Message { status, message_id, .. } = &record.message;
    if *message_id == at.message_id && allows(*status) {
        return Ok(record);
    }
    let detail = format!(
        "The message has moved on: it is {status}, with messageId {message_id}. Look at it again before acting."
    );
    Err(Error::conflict("stale_message", detail))
}

fn made_ready(before: &Record) -> Record {
    let mut after = Record { failures: 0, lapses: 0, ..before.clone() };
    (after.message.status, after.message.message_id) = (Status::Pending, new_id());
    after.message.error_content = ErrorContent::default();
    after.resubmitted_from = after.message.failure_group_id.take();
    after
}

/// Failed messages each lead their own session, so any number can be resubmitted together.
pub(super) async fn resubmit_locked(
    tx: &Tx,
    failed: &[Record],
    audit: NewAudit,
    job_id: Option<&str>,
) -> Result<Vec<Message>> {
    let seqs: Vec<i64> = failed.iter().map(|record| record.message.seq).collect();
    tx.record_action(&seqs, HistoryKind::Resubmitted, &audit, None).await?;
    let mut ready = Vec::with_capacity(failed.len());
    for before in failed {
        ready.push(tx.save(before, Record { job_id: job_id.map(str::to_owned), ..made_ready(before) }).await?);
    }
    Ok(ready)
}

pub(super) async fn skip_locked(tx: &Tx, before: Record, audit: NewAudit) -> Result<Message> {
    tx.record_action(&[before.message.seq], HistoryKind::Skipped, &audit, None).await?;
    let mut after = Record { resubmitted_from: None, ..before.clone() };
    (after.message.status, after.message.due_at, after.message.failure_group_id) = (Status::Skipped, None, None);
    if let Some(job) = after.job_id.take() {
        tx.note_job_outcome(&job, None).await?;
    }
    tx.save(&before, after).await
}

pub async fn resubmit(app: &App, operator: &Operator, at: MessageRef, reason: Option<&str>) -> Result<Message> {
    let audit = authorize(app, operator, Action::Resubmit, &at, reason).await?;
    app.store
        .write(move |tx| async move {
            let failed = lock_current(&tx, &at, Status::is_failure).await?;
            resubmit_locked(&tx, &[failed], audit, None).await?.pop().ok_or_else(no_such_message)
        })
        .await
}

pub async fn skip(app: &App, operator: &Operator, at: MessageRef, reason: Option<&str>) -> Result<Message> {
    let audit = authorize(app, operator, Action::Skip, &at, reason).await?;
    app.store.write(move |tx| async move { skip_locked(&tx, lock_current(&tx, &at, Status::can_be_skipped).await?, audit).await }).await
}

/// Checks an edit against the schema. Returns it with the words that will find it.
pub async fn check_edit(app: &App, at: &MessageRef, content: String) -> Result<(String, String)> {
    let message = super::find(app, at).await?;
    let compiled = app.schemas.get(&app.store, &message.event_type_id).await?;
    let words = move |_: &_, value: &_| Ok(Words::of_message(&message.session_id, value).into_text());
    app.schemas.check(compiled, "eventContent", content, words).await
}

/// Resubmits an edit in the original's place. The event, and its other endpoints' messages, stay as they were.
pub async fn edit(
    app: &App,
    operator: &Operator,
    at: MessageRef,
    content: String,
    reason: Option<&str>,
) -> Result<Message> {
    let audit = authorize(app, operator, Action::ResubmitWithChanges, &at, reason).await?;
    let (content, words) = check_edit(app, &at, content).await?;
    app.store
        .write(move |tx| async move {
            let before = lock_current(&tx, &at, Status::is_failure).await?;
            let seq = before.message.seq;
            tx.record_action(&[seq], HistoryKind::Edited, &audit, Some(&tx.payload(seq).await?)).await?;
            tx.replace_payload(seq, &content).await?;
            tx.index_words(seq, &words);
            // An edit's outcome says nothing about whether a plain retry helps.
            tx.save(&before, Record { resubmitted_from: None, ..made_ready(&before) }).await
        })
        .await
}

/// Marks a message as handed to someone who can fix its cause, or takes the mark off.
pub async fn report(
    app: &App,
    operator: &Operator,
    at: MessageRef,
    reported: bool,
    ticket_id: Option<&str>,
    reason: Option<&str>,
) -> Result<Message> {
    let audit = authorize(app, operator, Action::Report, &at, reason).await?;
    let ticket_id = text::optional("ticketId", ticket_id, 200)?.filter(|_| reported);
    let withdrawn = (!reported).then(|| "Report withdrawn".to_owned());
    let parts = [withdrawn, ticket_id.as_ref().map(|id| format!("Ticket {id}")), audit.comment.clone()];
    let comment =
        Some(parts.into_iter().flatten().collect::<Vec<_>>().join(": ")).filter(|comment| !comment.is_empty());
    app.store
        .write(move |tx| async move {
            let before = lock_current(&tx, &at, |_| true).await?;
            tx.record_action(&[before.message.seq], HistoryKind::Reported, &NewAudit { comment, ..audit }, None)
                .await?;
            let mut after = before.clone();
            (after.message.reported, after.message.ticket_id) = (reported, ticket_id);
            tx.save(&before, after).await
        })
        .await
}
