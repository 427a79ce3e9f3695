//! What an operator does to one message. Each change commits together with its audit row.

use weir_model::life_cycle::Command;
use weir_model::{Action, ErrorContent, HistoryKind, Message, MessageRef, Status};

use super::{find, no_such_message};
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Operator;
use crate::store::NewAudit;
use crate::store::queue::{Actor, Change, Details};
use crate::text;

pub const MAX_REASON: usize = 1_000;

async fn authorize(
    app: &App,
    operator: &Operator,
    action: Action,
    at: &MessageRef,
    reason: Option<&str>,
) -> Result<NewAudit> {
    let audit = operator.authorize_on(app, action, at.into()).await?;
    Ok(NewAudit { comment: text::optional("reason", reason, MAX_REASON)?, ..audit })
}

fn stale(message: &Message) -> Error {
    let Message { status, message_id, .. } = message;
    let detail = format!(
        "The message has moved on: it is {status}, with messageId {message_id}. Look at it again before acting."
    );
    Error::conflict("stale_message", detail)
}

/// Returns the message as the change left it, whatever an agent has done to it since.
async fn change(app: &App, at: MessageRef, command: Command, audit: NewAudit, details: Details) -> Result<Message> {
    let change = Change {
        event_id: at.event_id.clone(),
        message_id: at.message_id.clone(),
        command,
        by: Actor::Operator(Box::new(audit)),
        details,
    };
    let before = find(app, &at).await?;
    let Some(Ok(after)) = app.store.change(vec![change]).await?.pop() else {
        return Err(stale(&find(app, &at).await?));
    };
    let is_skipped = after.status == Status::Skipped;
    Ok(Message {
        message_id: after.message_id,
        status: after.status,
        updated_at: after.updated_at,
        attempt: after.attempt,
        due_at: None,
        behind: before.behind.filter(|_| !is_skipped),
        failure_group_id: None,
        error_content: if is_skipped { before.error_content } else { ErrorContent::default() },
        ..before
    })
}

pub async fn resubmit(app: &App, operator: &Operator, at: MessageRef, reason: Option<&str>) -> Result<Message> {
    let audit = authorize(app, operator, Action::Resubmit, &at, reason).await?;
    change(app, at, Command::Resubmit { job: None }, audit, Details::None).await
}

pub async fn skip(app: &App, operator: &Operator, at: MessageRef, reason: Option<&str>) -> Result<Message> {
    let audit = authorize(app, operator, Action::Skip, &at, reason).await?;
    change(app, at, Command::Skip, audit, Details::None).await
}

/// Checks an edit against the schema, and returns it.
pub async fn check_edit(app: &App, at: &MessageRef, content: String) -> Result<String> {
    app.queue.check_edit(&find(app, at).await?.event_type_id, content).await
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
    let message = find(app, &at).await?;
    let payload = app.queue.check_edit(&message.event_type_id, content).await?;
    // Any other edit would change the id, and so refuse this one.
    let previous = app.store.payload(message.seq).await?;
    let edited = change(app, at, Command::Edit, audit, Details::Edit { previous, payload }).await?;
    app.words.note_message();
    Ok(edited)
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
            let message = tx.lock_message(&at.event_id, &at.message_id).await?.ok_or_else(no_such_message)?;
            if message.message_id != at.message_id {
                return Err(stale(&message));
            }
            let message = Message { reported, ticket_id, ..message };
            tx.save_report(&message).await?;
            tx.record_action(&message, HistoryKind::Reported, NewAudit { comment, ..audit }).await?;
            Ok(message)
        })
        .await
}
