//! What an operator does to one message. Each change commits together with its audit row.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::life_cycle::Command;
use weir_model::{ErrorContent, HistoryKind, Message, MessageRef, Status};

use super::{find_message, no_such_message};
use crate::error::{Error, Result};
use crate::queue::Queue;
use crate::rights::{Authorized, Right, to};
use crate::store::queue::{Actor, Change, Details};
use crate::store::{NewAudit, Store};
use crate::text;
use crate::word_index::WordIndex;

pub const MAX_REASON: usize = 1_000;

pub struct Recovery {
    store: Store,
    queue: Arc<Queue>,
    words: Arc<WordIndex>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub reported: bool,
    pub ticket_id: Option<String>,
    pub reason: Option<String>,
}

impl Recovery {
    pub fn new(store: Store, queue: Arc<Queue>, words: Arc<WordIndex>) -> Self {
        Self { store, queue, words }
    }

    pub async fn resubmit(
        &self,
        by: &Authorized<to::Resubmit>,
        at: &MessageRef,
        reason: Option<&str>,
    ) -> Result<Message> {
        self.change(at, Command::Resubmit { job: None }, audit(by, reason)?, Details::None).await
    }

    pub async fn skip(&self, by: &Authorized<to::Skip>, at: &MessageRef, reason: Option<&str>) -> Result<Message> {
        self.change(at, Command::Skip, audit(by, reason)?, Details::None).await
    }

    /// Checks an edit against the schema, and changes nothing.
    pub async fn check_edit(
        &self,
        _: &Authorized<to::ResubmitWithChanges>,
        at: &MessageRef,
        content: String,
    ) -> Result<()> {
        let message = find_message(&self.store, at).await?;
        self.queue.check_edit(&message.event_type_id, content).await.map(drop)
    }

    /// Resubmits an edit in the original's place. The event, and its other endpoints' messages, stay as they were.
    pub async fn edit(
        &self,
        by: &Authorized<to::ResubmitWithChanges>,
        at: &MessageRef,
        content: String,
        reason: Option<&str>,
    ) -> Result<Message> {
        let audit = audit(by, reason)?;
        let message = find_message(&self.store, at).await?;
        let payload = self.queue.check_edit(&message.event_type_id, content).await?;
        // Any other edit would change the id, and so refuse this one.
        let previous = self.store.payload(message.seq).await?;
        let edited = self.change(at, Command::Edit, audit, Details::Edit { previous, payload }).await?;
        self.words.note_message();
        Ok(edited)
    }

    /// Marks a message as handed to someone who can fix its cause, or takes the mark off.
    pub async fn report(&self, by: &Authorized<to::Report>, at: &MessageRef, report: Report) -> Result<Message> {
        let mut audit = audit(by, report.reason.as_deref())?;
        let reported = report.reported;
        let ticket_id = text::optional("ticketId", report.ticket_id.as_deref(), 200)?.filter(|_| reported);
        let what = match &ticket_id {
            Some(id) => Some(format!("Ticket {id}")),
            None if reported => None,
            None => Some("Report withdrawn".to_owned()),
        };
        audit.comment = what.into_iter().chain(audit.comment).reduce(|what, why| format!("{what}: {why}"));
        let at = at.clone();
        self.store
            .write(move |tx| async move {
                let message = tx.lock_message(&at.event_id, &at.message_id).await?.ok_or_else(no_such_message)?;
                if message.message_id != at.message_id {
                    return Err(stale(&message));
                }
                let message = Message { reported, ticket_id, ..message };
                tx.save_report(&message).await?;
                tx.record_action(&message, HistoryKind::Reported, audit).await?;
                Ok(message)
            })
            .await
    }

    /// Returns the message as the change left it, whatever an agent has done to it since.
    async fn change(&self, at: &MessageRef, command: Command, audit: NewAudit, details: Details) -> Result<Message> {
        let change = Change {
            event_id: at.event_id.clone(),
            message_id: at.message_id.clone(),
            command,
            by: Actor::Operator(Box::new(audit)),
            details,
        };
        let before = find_message(&self.store, at).await?;
        let Some(Ok(after)) = self.store.change(vec![change]).await?.pop() else {
            return Err(stale(&find_message(&self.store, at).await?));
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
}

fn audit(by: &Authorized<impl Right>, reason: Option<&str>) -> Result<NewAudit> {
    Ok(NewAudit { comment: text::optional("reason", reason, MAX_REASON)?, ..by.audit() })
}

fn stale(message: &Message) -> Error {
    let Message { status, message_id, .. } = message;
    let detail = format!(
        "The message has moved on: it is {status}, with messageId {message_id}. Look at it again before acting."
    );
    Error::conflict("stale_message", detail)
}
