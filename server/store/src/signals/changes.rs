//! The summary of what a commit changed, which decides which waiting tasks are woken.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use weir_model::{EndpointId, EventTypeId, Timestamp};

use super::Stage;
use super::TracedLogEvent;

/// What one commit changed. On PostgreSQL it also travels to the other replicas.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    /// How many messages became ready, by endpoint and then by event type.
    pub ready: BTreeMap<EndpointId, BTreeMap<EventTypeId, usize>>,
    /// Endpoints at which every waiting poll should try to claim again.
    pub maybe_ready: BTreeSet<EndpointId>,
    /// Whether it is unknown what became ready, so that every waiting poll should try again.
    pub unknown: bool,
    /// The earliest new time at which a lease, a retry delay or a schedule runs out.
    pub due: Option<Timestamp>,
    /// Whether something that a page shows has changed.
    pub visible: bool,
    /// Whether users, sign-ins, credentials or options have changed.
    pub directory: bool,
    /// Whether endpoints or their subscriptions have changed.
    pub routing: bool,
    pub jobs: bool,
    /// Whether a notification is waiting to be sent to an alert channel.
    pub notifications: bool,
    /// Entries for the log, which only the replica that made the commit writes.
    #[serde(skip)]
    pub events: Vec<TracedLogEvent>,
    /// The stages that ended, which only the replica that made the commit traces.
    #[serde(skip)]
    pub stages: Vec<Stage>,
}

impl Changes {
    /// Returns changes that wake and refresh everything, for when the real changes are not known.
    pub fn anything() -> Self {
        Self {
            unknown: true,
            due: Some(Timestamp(0)),
            visible: true,
            directory: true,
            routing: true,
            jobs: true,
            notifications: true,
            ..Self::default()
        }
    }

    pub fn record_ready(&mut self, endpoint: &EndpointId, event_type: &EventTypeId, count: usize) {
        let by_type = self.ready.entry(endpoint.to_owned()).or_default();
        *by_type.entry(event_type.to_owned()).or_default() += count;
    }

    pub fn record_due(&mut self, at: Timestamp) {
        self.due = Some(self.due.map_or(at, |earlier| earlier.min(at)));
    }

    pub fn merge(&mut self, other: &Self) {
        for (endpoint, types) in &other.ready {
            for (event_type, count) in types {
                self.record_ready(endpoint, event_type, *count);
            }
        }
        self.maybe_ready.extend(other.maybe_ready.iter().cloned());
        if let Some(due) = other.due {
            self.record_due(due);
        }
        self.unknown |= other.unknown;
        self.visible |= other.visible;
        self.directory |= other.directory;
        self.routing |= other.routing;
        self.jobs |= other.jobs;
        self.notifications |= other.notifications;
    }
}
