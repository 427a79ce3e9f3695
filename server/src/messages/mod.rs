//! The life of a message, from publish to retention. `docs/architecture.md` has the state diagram.

mod attempts;
pub mod catalog;
pub mod endpoints;
pub mod groups;
pub mod job_runner;
pub mod jobs;
pub mod overview;
mod paging;
pub mod pattern;
pub mod payload;
pub mod publish;
pub mod receive;
pub mod recover;
pub mod retention;
mod schemas;
pub mod search;
pub mod settle;
pub mod webhook;
mod words;

pub use attempts::sweep_due;
pub use paging::Paging;
pub use payload::JsonText;
pub use schemas::Schemas;

use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::Message;

use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Target;

/// How operators name a message.
#[derive(Clone, Debug, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MessageRef {
    pub event_id: String,
    pub message_id: String,
}

impl MessageRef {
    pub fn target(&self) -> Target<'_> {
        Target { event_id: Some(&self.event_id), message_id: Some(&self.message_id), endpoint_id: None }
    }
}

impl From<&Message> for MessageRef {
    fn from(message: &Message) -> Self {
        Self { event_id: message.event_id.clone(), message_id: message.message_id.clone() }
    }
}

pub async fn find(app: &App, at: &MessageRef) -> Result<Message> {
    Ok(app.store.message(&at.event_id, &at.message_id).await?.ok_or_else(no_such_message)?.message)
}

pub fn no_such_message() -> Error {
    Error::not_found(
        "message_not_found",
        "No message has that eventId and messageId. Check both; old resolved messages are deleted.",
    )
}

/// Ordered by time, so that new ones land together in an index. An id is no secret, so it costs no system call.
fn new_id() -> String {
    let mut random = [0; 10];
    fastrand::fill(&mut random);
    uuid::Builder::from_unix_timestamp_millis(weir_edge::system_unix_ms() as u64, &random).into_uuid().to_string()
}
