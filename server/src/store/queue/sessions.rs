//! The order of a session at one endpoint: one message leads, and the others wait in line.

use super::rows::Rows;
use crate::store::record::record;
use crate::store::value::Param;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::store) struct SessionKey {
    pub endpoint_id: String,
    pub session_id: String,
}

record!(SessionKey { endpoint_id, session_id });

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::store) struct Session {
    pub leader_event_id: String,
    pub waiting: i64,
    pub last_place: i64,
    /// The leader's, if it has failed.
    pub group_id: Option<String>,
}

record!(Session { leader_event_id, waiting, last_place, group_id });

/// A locked row of `sessions`.
pub(super) struct LockedSession {
    /// The row as it stands in this transaction.
    stored: Session,
    /// Whether locking it created it, so that no message leads it yet.
    is_new: bool,
    /// `None` while it has no unresolved message.
    pub now: Option<Session>,
}

impl Session {
    pub fn led_by(event_id: &str) -> Self {
        Self { leader_event_id: event_id.to_owned(), waiting: 0, last_place: 0, group_id: None }
    }
}

impl LockedSession {
    pub fn found(stored: Session) -> Self {
        Self { now: Some(stored.clone()), stored, is_new: false }
    }

    pub fn created(leader_event_id: &str) -> Self {
        Self { stored: Session::led_by(leader_event_id), is_new: true, now: None }
    }

    pub fn before(&self) -> Option<&Session> {
        (!self.is_new).then_some(&self.stored)
    }

    pub fn save<'a>(&'a self, key: &'a SessionKey, rows: &mut Rows<'a>) {
        let key = [("endpoint_id", key.endpoint_id.value()), ("session_id", key.session_id.value())];
        match &self.now {
            None => rows.delete("sessions", key),
            Some(now) if *now == self.stored => {}
            Some(now) => {
                let fields = vec![
                    ("leader_event_id", now.leader_event_id.value()),
                    ("waiting", now.waiting.value()),
                    ("last_place", now.last_place.value()),
                    ("group_id", now.group_id.value()),
                ];
                rows.update("sessions", key, fields);
            }
        }
    }
}
