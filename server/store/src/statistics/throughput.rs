//! Counts the messages that this process has published, delivered and settled, and how long they took, for `/metrics`.
//! A commit group counts on its own, and its counts are added only once it has committed.

use foldhash::HashMap;
use weir_model::life_cycle::{Command, State};
use weir_model::{EndpointId, Timestamp};

use crate::Store;

/// What one commit group, or this process since it started, has done to messages.
#[derive(Clone, Default)]
pub struct Throughput {
    pub events: u64,
    /// A retired endpoint keeps its entry, as it does in the routing, so that a sum over endpoints never falls.
    pub endpoints: HashMap<EndpointId, EndpointThroughput>,
}

/// One endpoint's part of a [`Throughput`].
#[derive(Clone, Copy, Default)]
pub struct EndpointThroughput {
    pub published: u64,
    pub delivered: u64,
    settled: [u64; DeliveryOutcome::ALL.len()],
    /// Messages that a bridge took from its broker for the first time.
    pub imported: u64,
    /// Messages that failed again after a bridge had sent them back.
    pub returned: u64,
    /// From a message's publish, or its scheduled time, to its first attempt.
    pub waiting: Durations,
    /// From a delivery to the agent's report that it completed or failed.
    pub handling: Durations,
}

/// How a delivery ended. Each ends in exactly one of these ways.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DeliveryOutcome {
    Completed,
    Retried,
    Failed,
    Postponed,
    Expired,
    DeadLettered,
    TakenBack,
    SentBack,
}

/// A histogram of durations. Prometheus's own type cannot be added to another, which commits and scrapes both need.
#[derive(Clone, Copy, Debug, Default)]
pub struct Durations {
    pub sum_ms: u64,
    /// One count for each of [`Self::BOUNDS_MS`], and a last one for anything longer. They are not cumulative.
    pub counts: [u64; Self::BOUNDS_MS.len() + 1],
}

impl Store {
    pub fn throughput(&self) -> Throughput {
        self.0.cache.throughput.lock().clone()
    }
}

impl Throughput {
    pub(crate) fn count_published(&mut self, endpoint: &EndpointId) {
        self.update(endpoint, |counts| counts.published += 1);
    }

    pub(crate) fn count_imported(&mut self, endpoint: &EndpointId) {
        self.update(endpoint, |counts| counts.imported += 1);
    }

    /// Counts a step of the life cycle that `command` has caused. `first_wait_began` is set until the message
    /// has been delivered once.
    pub(crate) fn count_step(
        &mut self,
        endpoint: &EndpointId,
        first_wait_began: Option<Timestamp>,
        from: &State,
        command: &Command,
        to: &State,
        now: Timestamp,
    ) {
        match (from, to) {
            (State::Ready, State::Leased { .. }) => self.update(endpoint, |counts| {
                counts.delivered += 1;
                // A later delivery has also waited for a retry delay or an operator, which says nothing of the queue.
                if let Some(began) = first_wait_began {
                    counts.waiting.observe(began, now);
                }
            }),
            (State::Leased { .. }, State::Leased { .. }) => {}
            (State::Leased { since, .. }, _) => self.update(endpoint, |counts| {
                let outcome = DeliveryOutcome::of(command, to);
                counts.settled[outcome as usize] += 1;
                counts.returned += u64::from(matches!(command, Command::FailOutside { .. }));
                if matches!(outcome, DeliveryOutcome::Completed | DeliveryOutcome::Retried | DeliveryOutcome::Failed) {
                    counts.handling.observe(*since, now);
                }
            }),
            (State::SentBack { .. }, State::Failed { .. }) => {
                self.update(endpoint, |counts| counts.returned += 1);
            }
            _ => {}
        }
    }

    pub(crate) fn add(&mut self, committed: &Self) {
        self.events += committed.events;
        for (endpoint, more) in &committed.endpoints {
            self.update(endpoint, |counts| counts.add(more));
        }
    }

    /// The `entry` API is not used, because it would clone the id for every message.
    fn update(&mut self, endpoint: &EndpointId, change: impl FnOnce(&mut EndpointThroughput)) {
        match self.endpoints.get_mut(endpoint) {
            Some(counts) => change(counts),
            None => change(self.endpoints.entry(endpoint.clone()).or_default()),
        }
    }
}

impl EndpointThroughput {
    pub fn settled(&self, outcome: DeliveryOutcome) -> u64 {
        self.settled[outcome as usize]
    }

    pub fn add(&mut self, more: &Self) {
        self.published += more.published;
        self.delivered += more.delivered;
        self.imported += more.imported;
        self.returned += more.returned;
        add_each(&mut self.settled, &more.settled);
        self.waiting.add(&more.waiting);
        self.handling.add(&more.handling);
    }
}

impl DeliveryOutcome {
    pub const ALL: [Self; 8] = [
        Self::Completed,
        Self::Retried,
        Self::Failed,
        Self::Postponed,
        Self::Expired,
        Self::DeadLettered,
        Self::TakenBack,
        Self::SentBack,
    ];

    fn of(command: &Command, next: &State) -> Self {
        match (command, next) {
            (Command::Complete, _) => Self::Completed,
            (Command::Fail { .. }, State::Failed { .. }) => Self::Failed,
            (Command::Fail { .. } | Command::FailWithBreakerOpen { .. }, _) => Self::Retried,
            (Command::Postpone { .. }, _) => Self::Postponed,
            (Command::TimerExpired { .. }, State::DeadLettered { .. }) => Self::DeadLettered,
            (Command::TimerExpired { .. }, _) => Self::Expired,
            // A message can return from its broker before Weir has recorded that it was sent.
            (Command::SendBack { .. } | Command::FailOutside { .. }, _) => Self::SentBack,
            _ => Self::TakenBack,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Retried => "retried",
            Self::Failed => "failed",
            Self::Postponed => "postponed",
            Self::Expired => "expired",
            Self::DeadLettered => "deadLettered",
            Self::TakenBack => "takenBack",
            Self::SentBack => "sentBack",
        }
    }
}

impl Durations {
    pub const BOUNDS_MS: [u64; 15] =
        [5, 25, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 30_000, 60_000, 300_000, 900_000, 3_600_000, 21_600_000];

    fn observe(&mut self, from: Timestamp, to: Timestamp) {
        // The start may come from another replica, whose clock is ahead.
        let ms = u64::try_from(to.0 - from.0).unwrap_or(0);
        self.sum_ms += ms;
        self.counts[Self::BOUNDS_MS.partition_point(|bound| *bound < ms)] += 1;
    }

    fn add(&mut self, more: &Self) {
        self.sum_ms += more.sum_ms;
        add_each(&mut self.counts, &more.counts);
    }
}

fn add_each(counts: &mut [u64], more: &[u64]) {
    counts.iter_mut().zip(more).for_each(|(count, more)| *count += more);
}
