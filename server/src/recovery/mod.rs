//! What operators do: look at endpoints and failures, search, and resubmit or skip, singly or in bulk.

pub mod endpoints;
pub mod groups;
pub mod job_runner;
pub mod jobs;
pub mod overview;
mod paging;
pub mod recover;
pub mod retention;
pub mod search;
pub mod webhook;

pub use paging::Paging;
use weir_model::{Message, MessageRef};

use crate::app::App;
use crate::error::{Error, Result};

pub async fn find(app: &App, at: &MessageRef) -> Result<Message> {
    app.store.message(&at.event_id, &at.message_id).await?.ok_or_else(no_such_message)
}

pub fn no_such_message() -> Error {
    Error::not_found(
        "message_not_found",
        "No message has that eventId and messageId. Check both; old resolved messages are deleted.",
    )
}
