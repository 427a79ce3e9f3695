use schemars::JsonSchema;
use serde::Serialize;
use sqlx::FromRow;

use crate::text_enum::text_enum;
use crate::{Message, Timestamp};

text_enum! {
    JobAction {
        Resubmit = "resubmit",
        Skip = "skip",
    }
}

text_enum! {
    JobState {
        Trial = "trial",
        Running = "running",
        Completed = "completed",
        Stopped = "stopped",
        Cancelled = "cancelled",
    }
}

text_enum! {
    /// Why a job stopped by itself.
    StopReason {
        FailuresRecurred = "failuresRecurred",
        StarterLostRight = "starterLostRight",
    }
}

impl JobState {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Trial | Self::Running)
    }
}

/// A resubmit or skip of many messages, over the set as it stood at the start.
#[derive(Clone, Debug, Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    #[sqlx(rename = "id")]
    pub job_id: String,
    pub action: JobAction,
    pub state: JobState,
    pub stop_reason: Option<StopReason>,
    pub total: i64,
    /// Messages dealt with so far, including those that had moved on.
    pub done: i64,
    /// Messages left alone, because they changed after the job started.
    pub moved_on: i64,
    /// Resubmitted messages whose next attempt completed.
    pub succeeded: i64,
    /// Resubmitted messages whose next attempt failed.
    pub failed_again: i64,
    /// Rises with each failure and falls with each success, so it follows the recent outcomes.
    #[serde(skip)]
    pub strikes: i64,
    pub reason: String,
    pub rate_per_second: Option<f64>,
    pub trial_size: Option<i64>,
    #[sqlx(rename = "group_id")]
    pub failure_group_id: Option<String>,
    #[sqlx(rename = "actor")]
    pub started_by: String,
    /// The user whose right it runs on. Null for a job that needs nobody's.
    #[serde(skip)]
    pub user_id: Option<String>,
    #[serde(skip)]
    pub client: Option<String>,
    pub created_at: Timestamp,
    /// When its rate allows the next message.
    #[serde(skip)]
    pub next_at: Timestamp,
}

/// What a job would touch.
#[derive(Clone, Debug)]
pub struct JobPreview {
    pub total: i64,
    /// Deferred messages that it would set free.
    pub waiting: i64,
    pub sample: Vec<Message>,
    /// The moment of the preview. Later failures stay out of the job.
    pub as_of: Timestamp,
}
