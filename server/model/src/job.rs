//! Jobs, which apply one action (resubmit, skip, replay, erase or purge) to many messages in the background, with their
//! previews and their progress.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text_enum::text_enum;
use crate::{
    Action, Condition, EndpointId, ErasurePreview, EventId, EventTypeId, GroupId, JobId, Message, MessageFilter,
    MessageId, Permissions, Role, SessionId, Status, Timestamp,
};

/// The number of messages in a trial, which must all complete before the job goes on.
pub const TRIAL_SIZE: i64 = 10;
/// The rate that the console and the command line start a job with, unless another is chosen.
pub const DEFAULT_RATE_PER_SECOND: f64 = 100.0;

text_enum! {
    JobAction {
        Resubmit = "resubmit",
        Skip = "skip",
        /// Delivers events again, to one endpoint.
        Replay = "replay",
        /// Removes events' content everywhere.
        Erase = "erase",
        /// Deletes resolved messages by their age. It starts only from the Storage page.
        Purge = "purge",
    }
}

text_enum! {
    /// How a job's messages were chosen.
    ChosenBy {
        Group = "group",
        Ticks = "ticks",
        Search = "search",
        /// They are the backlog of what was unsubscribed or retired.
        Withdrawal = "withdrawal",
        /// They were resolved before some time.
        Age = "age",
        /// A failure group's rule for automatic resubmits chose them.
        AutoResubmit = "autoResubmit",
    }
}

text_enum! {
    /// How far a job has got with sending. `completed` says that all are sent, and not that they succeeded.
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
        /// None failed as before, but some failed for other causes.
        OtherFailures = "otherFailures",
        StarterLostRight = "starterLostRight",
        /// A replay's endpoint was retired.
        EndpointRetired = "endpointRetired",
    }
}

text_enum! {
    /// How far an erasure has got with removing its traces from the search index and from SQLite's files.
    CleanUp {
        Running = "running",
        /// The SQLite file is being written anew, and nothing else is written meanwhile.
        Rewriting = "rewriting",
        /// Rewriting the SQLite file needs more free disk space.
        NeedsRoom = "needsRoom",
        /// Another process is reading SQLite's write-ahead log, so it cannot be emptied.
        LogInUse = "logInUse",
        /// It will be tried again.
        Failed = "failed",
    }
}

text_enum! {
    /// What has come of the messages that a job acted on.
    JobOutcome {
        /// It is still running, some are still with an agent, or an erasure has left traces.
        Pending = "pending",
        Succeeded = "succeeded",
        /// They were sent back to their broker, and none has returned so far. Weir cannot see a consumer succeed.
        SentBack = "sentBack",
        PartlyFailed = "partlyFailed",
        Failed = "failed",
        /// An erasure was cancelled or stopped before it had reached all of its events.
        Incomplete = "incomplete",
        /// It acted on none, or they were all skipped.
        NothingDone = "nothingDone",
    }
}

impl From<JobAction> for Action {
    fn from(action: JobAction) -> Self {
        match action {
            JobAction::Resubmit => Self::Resubmit,
            JobAction::Skip => Self::Skip,
            JobAction::Replay => Self::Replay,
            JobAction::Erase => Self::Erase,
            JobAction::Purge => Self::Purge,
        }
    }
}

impl JobAction {
    /// The actions that apply to a failure group, a search or ticked messages.
    pub const ON_A_SELECTION: [Self; 4] = [Self::Resubmit, Self::Skip, Self::Replay, Self::Erase];

    /// Whether the action gives messages to an agent, so that the job has outcomes to wait for.
    pub fn delivers(self) -> bool {
        matches!(self, Self::Resubmit | Self::Replay)
    }

    /// Whether the action applies once to each event, however many messages that event has.
    pub fn is_about_events(self) -> bool {
        matches!(self, Self::Replay | Self::Erase)
    }

    pub fn applies_to(self, status: Status) -> bool {
        match self {
            Self::Resubmit => status.is_failure(),
            Self::Skip => status.can_be_skipped(),
            // A replay would deliver a scheduled event before its time.
            Self::Replay => status != Status::Scheduled,
            Self::Erase => true,
            Self::Purge => Status::RESOLVED.contains(&status),
        }
    }
}

impl CleanUp {
    /// Whether the clean-up is stuck, so that somebody may have to step in.
    pub fn is_blocked(self) -> bool {
        matches!(self, Self::NeedsRoom | Self::LogInUse | Self::Failed)
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Running => {
                "Any events that matched have been erased. Weir is now removing their values from typed text, and their traces from the database."
            }
            Self::Rewriting => {
                "Weir is rewriting its SQLite file to remove the last traces. Agents wait until that is done."
            }
            Self::NeedsRoom => {
                "What was erased no longer shows anywhere, but traces remain until Weir can rewrite its SQLite file. That \
                 needs free disk of twice the database's size. Purge resolved messages, or enlarge the disk."
            }
            Self::LogInUse => {
                "What was erased no longer shows anywhere, but traces remain in SQLite's files, because another process, \
                 such as a backup or Litestream, holds the write-ahead log open. Stop that process for a few seconds."
            }
            Self::Failed => "Removing the last traces failed, and will be tried again. Weir's log has the cause.",
        }
    }
}

impl JobState {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Trial | Self::Running)
    }
}

/// One action on many messages, over the set as it stood at the start.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub job_id: JobId,
    pub action: JobAction,
    pub state: JobState,
    pub stop_reason: Option<StopReason>,
    /// It is null unless an erasure may still have left traces.
    pub clean_up: Option<CleanUp>,
    pub chosen_by: ChosenBy,
    /// Messages, or for a replay or an erasure, events.
    pub total: i64,
    /// Messages dealt with so far, including those that had moved on.
    pub done: i64,
    /// Messages left alone, because they changed after the job started.
    pub moved_on: i64,
    /// Resubmitted messages that have no outcome yet.
    pub in_flight: i64,
    /// Those of `inFlight` that have failed an attempt, and are being retried.
    pub retrying: i64,
    /// Resubmitted messages that completed, if only on a retry.
    pub succeeded: i64,
    /// Resubmitted messages that were sent back to a broker, and have not returned so far, though their quiet time is
    /// over.
    pub sent_back: i64,
    /// Resubmitted messages that failed for the same cause as before, with no retry left.
    pub failed_again: i64,
    /// Resubmitted messages that failed for another cause, with no retry left.
    pub failed_otherwise: i64,
    /// How many notes, reasons and other free texts an erasure has removed its filter's values from.
    pub texts_erased: i64,
    /// The events that an erasure was not asked to erase, though they share a chain with one that it was.
    pub left_in_chains: i64,
    pub reason: String,
    pub rate_per_second: Option<f64>,
    pub trial_size: Option<i64>,
    pub max_in_flight: Option<i64>,
    /// `failureGroupId`, `cause` and `endpointId` are each null unless all of its messages shared one. A replay's
    /// endpoint is its target.
    pub failure_group_id: Option<GroupId>,
    pub cause: Option<String>,
    pub endpoint_id: Option<EndpointId>,
    /// Every endpoint that it reads or acts at. `None` if that is not known.
    #[serde(skip)]
    pub touches: Option<Vec<EndpointId>>,
    pub started_by: String,
    /// Who last continued it, after it had stopped or been cancelled. Since then it runs with their permissions.
    pub continued_by: Option<String>,
    pub created_at: Timestamp,
}

impl Job {
    /// Whether a user with these permissions could start the job. A replay needs only read access to its source
    /// endpoints.
    pub fn is_allowed_by(&self, permissions: &Permissions) -> bool {
        let needed = Action::from(self.action).role();
        let Some(touches) = &self.touches else { return permissions.role >= needed };
        let is_source = |id: &EndpointId| self.action == JobAction::Replay && self.endpoint_id.as_ref() != Some(id);
        touches.iter().all(|id| permissions.role_at(id) >= if is_source(id) { Role::Reader } else { needed })
    }

    /// Whether an erasure has erased all of its events, and is only removing their traces from the index and the files.
    pub fn is_cleaning_up(&self) -> bool {
        self.clean_up.is_some() && self.done >= self.total
    }

    pub fn failures(&self) -> i64 {
        self.failed_again + self.failed_otherwise
    }

    /// Resubmitted or replayed messages that somebody skipped before they had an outcome.
    pub fn skipped(&self) -> i64 {
        let accounted_for = self.moved_on + self.in_flight + self.succeeded + self.sent_back + self.failures();
        if self.action.delivers() { self.done - accounted_for } else { 0 }
    }

    /// Whether the job can be continued, so that its list of remaining messages must be kept. An erasure cannot be,
    /// because its filter may match more events by then. An automatic resubmit is followed by a new job instead.
    pub fn may_be_continued(&self) -> bool {
        matches!(self.state, JobState::Stopped | JobState::Cancelled)
            && self.done < self.total
            && !matches!(self.chosen_by, ChosenBy::Withdrawal | ChosenBy::AutoResubmit)
            && (self.action.delivers() || self.action == JobAction::Skip)
    }

    pub fn outcome(&self) -> JobOutcome {
        let successes = if self.action.delivers() {
            self.succeeded + self.sent_back
        } else {
            self.done - self.moved_on + self.texts_erased
        };
        match (successes, self.failures()) {
            _ if self.state.is_active() || self.in_flight > 0 || self.clean_up.is_some() => JobOutcome::Pending,
            (0, 0) => JobOutcome::NothingDone,
            _ if self.action == JobAction::Erase && self.done < self.total => JobOutcome::Incomplete,
            (_, 0) if self.sent_back > 0 => JobOutcome::SentBack,
            (_, 0) => JobOutcome::Succeeded,
            (0, _) => JobOutcome::Failed,
            _ => JobOutcome::PartlyFailed,
        }
    }
}

/// A job, with what has come of it and why it is waiting.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobReport {
    #[serde(flatten)]
    pub job: Job,
    pub outcome: JobOutcome,
    /// Resubmitted messages that were skipped before they had an outcome.
    pub skipped: i64,
    /// Those that it has not reached. With `movedOn`, `inFlight` and the outcomes, they make up `total`.
    pub remaining: i64,
    /// At a bridge's endpoint, a message counts as `sentBack` once it has not returned for this long.
    pub quiet_seconds: Option<i64>,
    /// A sentence, for people.
    pub waiting_for: Option<String>,
    /// What is wrong at the endpoints that have its messages in flight.
    pub holdups: Vec<Holdup>,
}

// A condition at one endpoint that is delaying a job's messages.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Holdup {
    pub endpoint_id: EndpointId,
    #[serde(flatten)]
    pub condition: Condition,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobDetail {
    #[serde(flatten)]
    pub report: JobReport,
    /// Whether it has stopped or been cancelled, and still has the list of its remaining messages.
    pub can_continue: bool,
    /// Whether it has fixed a failure group that has no automatic resubmits yet.
    #[serde(skip)]
    pub suggests_auto_resubmit: bool,
    /// The first 200.
    pub failures: Vec<JobFailure>,
    /// One message of each of the first 50 events of `leftInChains`, unless they have been erased since.
    pub rest_of_chains: Vec<Message>,
}

/// A message that a job resubmitted, and that then failed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobFailure {
    pub event_id: EventId,
    pub message_id: MessageId,
    pub event_type_id: EventTypeId,
    pub session_id: SessionId,
    pub failure_group_id: GroupId,
    pub is_same_cause: bool,
    /// The most informative lines of the error.
    pub error: String,
    pub at: Timestamp,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobPage {
    pub jobs: Vec<JobReport>,
    pub continuation_token: Option<String>,
}

/// What a job is to do, and to which messages.
#[derive(Clone, Debug)]
pub struct JobRequest {
    pub action: JobAction,
    pub selection: Selection,
    /// The endpoint that a replay delivers to.
    pub target: Option<EndpointId>,
    /// Messages that failed or were enqueued after this time are left out. The default is the current time.
    pub as_of: Option<Timestamp>,
    /// Whether an erasure takes the rest of each event's chain too.
    pub includes_chains: bool,
}

/// Which messages a job is to act on.
#[derive(Clone, Debug)]
pub enum Selection {
    /// A group's open failures.
    Group(GroupId),
    /// Messages by their current ids.
    Messages(Vec<MessageId>),
    Search(Box<MessageFilter>),
}

impl JobRequest {
    pub fn new(action: JobAction, selection: Selection) -> Self {
        Self { action, selection, target: None, as_of: None, includes_chains: false }
    }
}

/// What a job would touch.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobPreview {
    pub total: i64,
    /// Deferred messages behind the chosen ones.
    pub waiting: i64,
    /// The oldest ten, or all that were ticked.
    pub sample: Vec<Message>,
    /// The moment of the preview. What comes later stays out of the job.
    pub as_of: Timestamp,
    /// If the sample is at a bridge's endpoint: how long each outcome takes.
    pub quiet_seconds: Option<i64>,
    /// Other jobs that have some of these messages still to do, or in flight.
    #[serde(rename = "rivals")]
    pub overlapping_jobs: Vec<Job>,
    /// It is null for the other actions.
    pub erasure: Option<ErasurePreview>,
}

impl JobPreview {
    /// The default limit on a job's messages in flight: enough to keep most agents busy, and few enough that a job
    /// which goes wrong stops early. It is higher at a bridge, where each message stays in flight for all of its quiet
    /// time.
    pub fn default_max_in_flight(&self) -> i64 {
        if self.quiet_seconds.is_some() { 1_000 } else { 20 }
    }

    /// Whether the job begins with a trial by default. A trial of all of its messages would hold nothing back.
    pub fn has_trial_by_default(&self) -> bool {
        self.total > TRIAL_SIZE
    }
}
