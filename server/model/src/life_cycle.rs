//! The life of a message, as one pure function. `docs/architecture.md` draws it.

use crate::{HistoryKind, RetryPolicy, Status, Timestamp};

/// This many leases in a row may run out before a message is dead-lettered.
const MAX_LAPSES: i64 = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Unrouted,
    /// Behind its session's leader. The lowest place goes next.
    Deferred {
        place: i64,
    },
    Ready,
    Retrying {
        at: Timestamp,
    },
    Leased {
        until: Timestamp,
    },
    Failed {
        group: String,
    },
    DeadLettered {
        group: String,
    },
    Completed,
    Skipped,
}

/// All that decides what may become of a message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Life {
    pub state: State,
    /// How many times it has been delivered.
    pub attempt: i64,
    /// Failed attempts since the last resubmit.
    pub failures: i64,
    /// Leases that have run out in a row.
    pub lapses: i64,
    pub watchers: Watchers,
}

/// Those who wait to hear how a resubmit turns out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Watchers {
    pub group: Option<String>,
    pub job: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// Nothing is ahead of it in its session.
    Lead,
    /// It joins a session that is busy.
    Follow {
        place: i64,
    },
    Claim {
        lease_seconds: i64,
    },
    /// The poll that claimed it hung up, so it was never delivered.
    HandBack,
    Renew {
        lease_seconds: i64,
    },
    Complete,
    /// `jitter` is from 0 to 1. `group` is the one that it joins if no retry is left.
    Fail {
        group: String,
        policy: RetryPolicy,
        jitter: f64,
    },
    /// Its lease or its retry delay has run out. `group` is the one that it joins as a dead letter.
    TimeUp {
        group: String,
    },
    Resubmit {
        job: Option<String>,
    },
    Edit,
    Skip,
    /// Its failure group has been merged or split.
    Regroup {
        from: String,
        to: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Completed,
    Failed,
    Skipped,
}

/// What must be stored with a new state, in this order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Under the id that the message has so far, which keeps that id findable.
    Record(HistoryKind),
    /// So that acting on the old id changes nothing.
    NewId,
    SetError,
    ClearError,
    Announce(Outcome, Watchers),
    /// The next message may lead.
    LeaveSession,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub next: Life,
    pub effects: Vec<Effect>,
}

/// The message's next life, or `None` if its state does not allow the command.
pub fn step(life: &Life, command: &Command, now: Timestamp) -> Option<Step> {
    use Effect::{ClearError, LeaveSession, NewId, Record, SetError};
    use State::{Completed, DeadLettered, Deferred, Failed, Leased, Ready, Retrying, Skipped, Unrouted};

    let mut next = life.clone();
    let mut effects = Vec::new();
    next.state = match (&life.state, command) {
        (Unrouted | Deferred { .. }, Command::Lead) => Ready,
        (Unrouted, Command::Follow { place }) => Deferred { place: *place },
        (Ready, Command::Claim { lease_seconds }) => {
            next.attempt += 1;
            Leased { until: now.plus_seconds(*lease_seconds) }
        }
        (Leased { .. }, Command::HandBack) => {
            next.attempt -= 1;
            Ready
        }
        (Leased { until }, Command::Renew { lease_seconds }) if *until > now => {
            Leased { until: now.plus_seconds(*lease_seconds) }
        }
        (Leased { until }, Command::Complete) if *until > now => {
            effects.extend([Record(HistoryKind::Completed), ClearError, next.end(Outcome::Completed), LeaveSession]);
            Completed
        }
        (Leased { until }, Command::Fail { group, policy, jitter }) if *until > now => {
            effects.extend([Record(HistoryKind::Failed), SetError]);
            next.failures += 1;
            if next.failures < policy.max_attempts {
                // Its watchers wait on, since a message that completes on a retry has succeeded.
                next.lapses = 0;
                effects.extend([Effect::Announce(Outcome::Failed, Watchers::default()), NewId]);
                Retrying { at: Timestamp(now.0 + backoff_ms(policy, next.failures, *jitter)) }
            } else {
                effects.push(next.end(Outcome::Failed));
                Failed { group: group.clone() }
            }
        }
        (Leased { until }, Command::TimeUp { group }) if *until <= now => {
            effects.push(Record(HistoryKind::LeaseExpired));
            next.lapses += 1;
            if next.lapses < MAX_LAPSES {
                effects.push(NewId);
                Ready
            } else {
                effects.extend([SetError, next.end(Outcome::Failed)]);
                DeadLettered { group: group.clone() }
            }
        }
        (Retrying { at }, Command::TimeUp { .. }) if *at <= now => Ready,
        (Failed { group } | DeadLettered { group }, Command::Resubmit { job }) => {
            effects.extend([Record(HistoryKind::Resubmitted), NewId, ClearError]);
            next.failures = 0;
            next.watchers = Watchers { group: Some(group.clone()), job: job.clone() };
            Ready
        }
        // Its group does not watch: an edit's outcome says nothing about whether a plain retry helps.
        (Failed { .. } | DeadLettered { .. }, Command::Edit) => {
            effects.extend([Record(HistoryKind::Edited), NewId, ClearError]);
            next.failures = 0;
            Ready
        }
        (Failed { group }, Command::Regroup { from, to }) if group == from => Failed { group: to.clone() },
        (DeadLettered { group }, Command::Regroup { from, to }) if group == from => DeadLettered { group: to.clone() },
        // Never a leased one, or the next of its session would go out while an agent still works on it.
        (Deferred { .. } | Ready | Retrying { .. } | Failed { .. } | DeadLettered { .. }, Command::Skip) => {
            effects.extend([Record(HistoryKind::Skipped), next.end(Outcome::Skipped), LeaveSession]);
            Skipped
        }
        _ => return None,
    };
    Some(Step { next, effects })
}

/// Between half and all of the doubled delay, so that messages which failed together come back apart.
fn backoff_ms(policy: &RetryPolicy, failures: i64, jitter: f64) -> i64 {
    let seconds = (policy.backoff_seconds << (failures - 1).min(20)).min(policy.max_backoff_seconds);
    (seconds as f64 * 500.0 * (1.0 + jitter)) as i64
}

impl Life {
    fn end(&mut self, outcome: Outcome) -> Effect {
        self.lapses = 0;
        Effect::Announce(outcome, std::mem::take(&mut self.watchers))
    }
}

impl State {
    /// What callers are shown.
    pub fn status(&self) -> Status {
        match self {
            Self::Unrouted => Status::Unrouted,
            Self::Deferred { .. } => Status::Deferred,
            Self::Ready | Self::Retrying { .. } => Status::Pending,
            Self::Leased { .. } => Status::Processing,
            Self::Failed { .. } => Status::Failed,
            Self::DeadLettered { .. } => Status::DeadLettered,
            Self::Completed => Status::Completed,
            Self::Skipped => Status::Skipped,
        }
    }

    pub fn group(&self) -> Option<&str> {
        match self {
            Self::Failed { group } | Self::DeadLettered { group } => Some(group),
            _ => None,
        }
    }
}
