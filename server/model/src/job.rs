use schemars::JsonSchema;
use serde::Serialize;

use crate::text_enum::text_enum;
use crate::{Action, Message, Timestamp};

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

impl From<JobAction> for Action {
    fn from(action: JobAction) -> Self {
        match action {
            JobAction::Resubmit => Self::Resubmit,
            JobAction::Skip => Self::Skip,
        }
    }
}

impl JobState {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Trial | Self::Running)
    }
}

/// A resubmit or skip of many messages, over the set as it stood at the start.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Job {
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
    pub reason: String,
    pub rate_per_second: Option<f64>,
    pub trial_size: Option<i64>,
    pub failure_group_id: Option<String>,
    pub started_by: String,
    pub created_at: Timestamp,
}

/// The messages that a job is to be about.
#[derive(Clone, Debug)]
pub enum Selection {
    /// A group's open failures, except those that failed after `as_of`, which is now unless it is given.
    Group { id: String, as_of: Option<Timestamp> },
    /// Messages by their current ids.
    Messages(Vec<String>),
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
