use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::text_enum::text_enum;

text_enum! {
    BridgeKind {
        RabbitMq = "rabbitmq",
        Sqs = "sqs",
    }
}

text_enum! {
    #[derive(Default)]
    BridgeState {
        #[default]
        Connecting = "connecting",
        Connected = "connected",
        /// It cannot reach its queue, or cannot store what it finds. It keeps trying.
        Failing = "failing",
    }
}

/// Takes dead letters from one queue of a broker, and sends resubmits back.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bridge {
    pub name: String,
    pub kind: BridgeKind,
    pub host: String,
    pub queue: String,
    pub quiet_seconds: i64,
    /// One for each queue where its letters have failed.
    pub endpoints: Vec<String>,
    #[serde(flatten)]
    pub status: BridgeStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BridgeStatus {
    pub state: BridgeState,
    pub last_error: Option<String>,
    pub last_error_at: Option<Timestamp>,
    /// These two are saved every few seconds, and a crash may leave them short.
    pub taken: i64,
    pub sent_back: i64,
    pub last_taken_at: Option<Timestamp>,
    /// Letters that Weir cannot take, and has left with the broker.
    pub left_count: i64,
    /// Why, for the first few.
    pub left_reasons: Vec<String>,
}

/// A property or a header that a message came with, as far as it can be shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Header {
    pub name: String,
    /// As its broker calls it.
    #[serde(rename = "type")]
    pub kind: String,
    pub value: String,
}
