//! Works out which stage of a message's life a command has ended.

use weir_model::Timestamp;
use weir_model::life_cycle::{Command, State};

use super::{NewEvent, StoredMessage};
use crate::signals::{Attempt, AttemptEnding, Stage, StageKind};

impl Stage {
    /// The stage's end is moved to the time of the commit, once that is known.
    pub(super) fn publish(event: &NewEvent, subscribers: i64, now: Timestamp) -> Self {
        let (event_id, event_type_id) = (event.id.clone(), event.event_type_id.clone());
        Self { event_id, event_type_id, start: now, end: now, kind: StageKind::Publish { subscribers } }
    }

    /// The wait that a claim of `ready` has ended. The first wait includes the time behind others in the session, and a
    /// later one starts at the previous attempt's end or at the resubmit.
    pub(super) fn wait(ready: &StoredMessage, is_first: bool, now: Timestamp) -> Self {
        let start = if is_first { ready.deliver_at.unwrap_or(ready.enqueued_at) } else { ready.updated_at };
        Self::of(ready, start, now, StageKind::Wait(Attempt::of(ready, ready.attempt + 1)))
    }

    /// The attempt that `command` ends by moving `message` to the state `next`, if it ends one.
    pub(super) fn process(message: &StoredMessage, command: &Command, next: &State, now: Timestamp) -> Option<Self> {
        let lease_ends_at = message.lease_ends_at?;
        let ending = match command {
            Command::Complete => AttemptEnding::Completed,
            Command::Fail { .. } | Command::FailWithBreakerOpen { .. } | Command::FailOutside { .. } => {
                AttemptEnding::Failed
            }
            Command::TimerExpired { .. } => AttemptEnding::LeaseExpired,
            Command::Postpone { .. } => AttemptEnding::Postponed,
            Command::SendBack { .. } => AttemptEnding::SentBack,
            Command::HandBack => AttemptEnding::HandedBack,
            Command::TakeBack => AttemptEnding::TakenBack,
            // An erasure ends an attempt too, but it also removes the `traceparent` that a span would need.
            _ => return None,
        };
        let attempt = Attempt::of(message, message.attempt);
        let kind = StageKind::Process { attempt, ending, status: next.status(), group: next.group().cloned() };
        Some(Self::of(message, message.updated_at, now.min(lease_ends_at), kind))
    }

    fn of(message: &StoredMessage, start: Timestamp, end: Timestamp, kind: StageKind) -> Self {
        Self { event_id: message.event_id.clone(), event_type_id: message.event_type_id.clone(), start, end, kind }
    }
}

impl Attempt {
    fn of(message: &StoredMessage, number: i64) -> Self {
        Self { endpoint_id: message.endpoint_id.clone(), message_id: message.message_id.clone(), number }
    }
}
