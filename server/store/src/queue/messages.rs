//! A row of the `messages` table as the queue's commands use it: how it converts to and from the life cycle's state,
//! and how it is written back.

use weir_common::ids::new_id;
use weir_model::life_cycle::{LifeCycle, OutcomeWatchers, Postponed, State};
use weir_model::{EndpointId, EventId, EventTypeId, GroupId, JobId, MessageId, SessionId, Status, Timestamp};

use super::SessionKey;
use super::rows::{Field, RowWrites};
use crate::sql::record::record;
use crate::sql::value::{Param, Value};

/// The select list for a [`StoredMessage`]. The query must alias `messages` as `m`.
pub(crate) const STORED_COLUMNS: &str = "m.seq, m.event_id, m.message_id, m.endpoint_id, m.event_type_id,
    m.session_id, m.status, m.enqueued_at, m.updated_at, m.attempt, m.retry_at, m.lease_ends_at, m.place, m.failures,
    m.lapses, m.group_id, m.resubmitted_from, m.job_id, coalesce(m.payload_bytes, octet_length(m.edited_payload),
        (SELECT octet_length(payload) FROM events WHERE id = m.event_id), 0) AS payload_bytes, m.deliver_at,
    m.postponements, m.postponed_since, m.replayed_by, m.quiet_until, m.cause_id,
    m.edited_payload IS NOT NULL AS is_edited, m.error_text IS NOT NULL AS has_error";

/// A message's row, without the payload and the error text.
#[derive(Clone, Debug)]
pub struct StoredMessage {
    pub seq: i64,
    pub event_id: EventId,
    pub message_id: MessageId,
    /// Empty while the message is unrouted. It is not null because it is part of the key of the message counts.
    pub endpoint_id: EndpointId,
    pub event_type_id: EventTypeId,
    pub session_id: SessionId,
    pub status: Status,
    pub enqueued_at: Timestamp,
    /// When its status last changed.
    pub updated_at: Timestamp,
    pub attempt: i64,
    pub retry_at: Option<Timestamp>,
    pub lease_ends_at: Option<Timestamp>,
    /// The message's position among its session's deferred messages.
    pub place: i64,
    pub failures: i64,
    /// How many leases in a row have expired.
    pub lapses: i64,
    pub group_id: Option<GroupId>,
    /// The failure group that the message was resubmitted from.
    pub resubmitted_from: Option<GroupId>,
    pub job_id: Option<JobId>,
    pub payload_bytes: i64,
    pub deliver_at: Option<Timestamp>,
    pub postponements: i64,
    pub postponed_since: Option<Timestamp>,
    pub replayed_by: Option<JobId>,
    /// For a message that was sent back to its broker, when it counts as a success unless it has failed again.
    pub quiet_until: Option<Timestamp>,
    /// The failure group that the last error itself mapped to, before merges and splits were applied.
    pub cause_id: Option<GroupId>,
    pub is_edited: bool,
    /// Whether it had an error when it was loaded.
    pub has_error: bool,
}

/// The data from which a new message is created.
pub(super) struct NewMessage<'a> {
    pub event_id: &'a EventId,
    pub event_type_id: &'a EventTypeId,
    pub session_id: &'a SessionId,
    pub payload_bytes: i64,
    pub deliver_at: Option<Timestamp>,
    /// The replay job that creates the message, and that tracks its outcome.
    pub replayed_by: Option<&'a JobId>,
}

record!(StoredMessage {
    seq,
    event_id,
    message_id,
    endpoint_id,
    event_type_id,
    session_id,
    status,
    enqueued_at,
    updated_at,
    attempt,
    retry_at,
    lease_ends_at,
    place,
    failures,
    lapses,
    group_id,
    resubmitted_from,
    job_id,
    payload_bytes,
    deliver_at,
    postponements,
    postponed_since,
    replayed_by,
    quiet_until,
    cause_id,
    is_edited,
    has_error,
});

/// The large columns of a message, which commands write but never load.
#[derive(Default)]
pub(super) struct TextColumns<'a> {
    /// `Some` if the error changes.
    pub error: Option<ErrorTexts<'a>>,
    pub edit: Option<&'a EditedPayload>,
}

#[derive(Default)]
pub(super) struct ErrorTexts<'a> {
    pub error_type: Option<&'a str>,
    pub error_text: Option<&'a str>,
    /// Whether automatic resubmits may take the message, because its agent did not call the failure permanent.
    pub is_retryable: bool,
}

impl StoredMessage {
    /// When the message began to wait for its first delivery, or `None` if it has had one.
    pub(super) fn first_wait_began(&self) -> Option<Timestamp> {
        (self.attempt == 0 && self.postponements == 0).then(|| self.deliver_at.unwrap_or(self.enqueued_at))
    }

    pub(super) fn unrouted(seq: i64, seed: &NewMessage<'_>, now: Timestamp) -> Self {
        Self {
            seq,
            event_id: seed.event_id.to_owned(),
            message_id: MessageId::from(new_id()),
            endpoint_id: EndpointId::default(),
            event_type_id: seed.event_type_id.to_owned(),
            session_id: seed.session_id.to_owned(),
            status: Status::Unrouted,
            enqueued_at: now,
            updated_at: now,
            attempt: 0,
            retry_at: None,
            lease_ends_at: None,
            place: 0,
            failures: 0,
            lapses: 0,
            group_id: None,
            resubmitted_from: None,
            job_id: seed.replayed_by.cloned(),
            payload_bytes: seed.payload_bytes,
            deliver_at: seed.deliver_at,
            postponements: 0,
            postponed_since: None,
            replayed_by: seed.replayed_by.cloned(),
            quiet_until: None,
            cause_id: None,
            is_edited: false,
            has_error: false,
        }
    }

    /// Returns when the message's lease, retry delay or schedule next runs out.
    pub(super) fn due_at(&self) -> Option<Timestamp> {
        self.lease_ends_at.or(self.retry_at).or(self.deliver_at.filter(|_| self.status == Status::Scheduled))
    }

    pub(crate) fn session_key(&self) -> SessionKey {
        SessionKey { endpoint_id: self.endpoint_id.clone(), session_id: self.session_id.clone() }
    }

    /// `before` is `None` for a new message.
    pub(super) fn has_new_status(&self, before: Option<&Self>) -> bool {
        before.is_none_or(|before| before.status != self.status)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.status == Status::Pending && self.retry_at.is_none()
    }

    /// Returns the failure group that is waiting for the outcome of this resubmitted message. A sent-back message is
    /// not awaited once its quiet time has ended; it keeps `resubmitted_from` only in case it fails late.
    pub(super) fn awaited_by(&self) -> Option<&GroupId> {
        self.resubmitted_from.as_ref().filter(|_| self.status != Status::SentBack || self.quiet_until.is_some())
    }

    /// Returns the job that is waiting for this message, if the message has failed an attempt and is being retried.
    pub(super) fn retrying_in_job(&self) -> Option<&JobId> {
        self.job_id
            .as_ref()
            .filter(|_| self.failures > 0 && matches!(self.status, Status::Pending | Status::Processing))
    }

    pub(super) fn life(&self) -> LifeCycle {
        let group = || self.group_id.clone().unwrap_or_default();
        let state = match self.status {
            Status::Unrouted => State::Unrouted,
            Status::Scheduled => State::Scheduled { at: self.deliver_at.unwrap_or_default() },
            Status::Deferred => State::Deferred { place: self.place },
            Status::Pending => self.retry_at.map_or(State::Ready, |at| State::Retrying { at }),
            Status::Processing => {
                State::Leased { since: self.updated_at, until: self.lease_ends_at.unwrap_or_default() }
            }
            Status::Failed => State::Failed { group: group() },
            Status::DeadLettered => State::DeadLettered { group: group() },
            Status::Completed => State::Completed,
            Status::SentBack => State::SentBack { quiet_until: self.quiet_until },
            Status::Skipped => State::Skipped,
        };
        let watchers = OutcomeWatchers { group: self.resubmitted_from.clone(), job: self.job_id.clone() };
        let postponed = self.postponed_since.map(|since| Postponed { since, times: self.postponements });
        LifeCycle {
            state,
            attempt: self.attempt,
            failures: self.failures,
            expired_leases: self.lapses,
            postponed,
            watchers,
        }
    }

    pub(super) fn set_life(&mut self, life: LifeCycle, now: Timestamp) {
        if self.status != life.state.status() {
            self.status = life.state.status();
            self.updated_at = now;
        }
        self.retry_at = if let State::Retrying { at } = life.state { Some(at) } else { None };
        self.lease_ends_at = if let State::Leased { until, .. } = life.state { Some(until) } else { None };
        self.quiet_until = if let State::SentBack { quiet_until } = life.state { quiet_until } else { None };
        if let State::Deferred { place } = life.state {
            self.place = place;
        }
        self.group_id = life.state.group().cloned();
        self.attempt = life.attempt;
        self.failures = life.failures;
        self.lapses = life.expired_leases;
        self.postponements = life.postponed.map_or(0, |postponed| postponed.times);
        self.postponed_since = life.postponed.map(|postponed| postponed.since);
        self.resubmitted_from = life.watchers.group;
        self.job_id = life.watchers.job;
    }

    pub(super) fn insert<'a>(&'a self, texts: &'a TextColumns<'_>, rows: &mut RowWrites<'a>) {
        let fields = [
            ("seq", self.seq.value()),
            ("event_id", self.event_id.value()),
            ("message_id", self.message_id.value()),
            ("endpoint_id", self.endpoint_id.value()),
            ("event_type_id", self.event_type_id.value()),
            ("session_id", self.session_id.value()),
            ("status", self.status.value()),
            ("enqueued_at", self.enqueued_at.value()),
            ("updated_at", self.updated_at.value()),
            ("place", self.place.value()),
            ("payload_bytes", self.payload_bytes.value()),
            ("deliver_at", self.deliver_at.value()),
            ("job_id", self.job_id.value()),
            ("replayed_by", self.replayed_by.value()),
        ];
        let Some(error) = &texts.error else { return rows.insert("messages", fields) };
        let failure_fields = [
            ("attempt", self.attempt.value()),
            ("failures", self.failures.value()),
            ("group_id", self.group_id.value()),
            ("cause_id", self.cause_id.value()),
            ("error_type", error.error_type.value()),
            ("error_text", error.error_text.value()),
            ("is_retryable", error.is_retryable.value()),
        ];
        rows.insert("messages", fields.into_iter().chain(failure_fields).collect::<Vec<_>>());
    }

    /// Writes only the columns that changed, since SQLite rewrites the index entries of every column that is assigned.
    pub(super) fn update<'a>(&'a self, before: &Self, texts: &'a TextColumns<'_>, rows: &mut RowWrites<'a>) {
        let differing =
            self.mutable_columns().into_iter().zip(before.mutable_columns()).filter(|(new, old)| new.1 != old.1);
        let mut fields: Vec<Field> = differing.map(|(new, _)| new).collect();
        if !fields.is_empty() {
            fields.push(("updated_at", self.updated_at.value()));
        }
        if let Some(error) = &texts.error {
            fields.extend([("error_type", error.error_type.value()), ("error_text", error.error_text.value())]);
            fields.extend(error.error_text.map(|_| ("is_retryable", error.is_retryable.value())));
        }
        if let Some(EditedPayload { text, version }) = texts.edit {
            fields.extend([
                ("edited_payload", text.value()),
                ("edited_version", version.value()),
                ("payload_bytes", Value::Int(Some(text.len() as i64))),
            ]);
        }
        rows.update("messages", [("seq", self.seq.value())], fields);
    }

    fn mutable_columns(&self) -> [Field<'_>; 17] {
        [
            ("message_id", self.message_id.value()),
            ("endpoint_id", self.endpoint_id.value()),
            ("status", self.status.value()),
            ("attempt", self.attempt.value()),
            ("retry_at", self.retry_at.value()),
            ("lease_ends_at", self.lease_ends_at.value()),
            ("place", self.place.value()),
            ("failures", self.failures.value()),
            ("lapses", self.lapses.value()),
            ("group_id", self.group_id.value()),
            ("resubmitted_from", self.resubmitted_from.value()),
            ("job_id", self.job_id.value()),
            ("deliver_at", self.deliver_at.value()),
            ("postponements", self.postponements.value()),
            ("postponed_since", self.postponed_since.value()),
            ("quiet_until", self.quiet_until.value()),
            ("cause_id", self.cause_id.value()),
        ]
    }
}

pub struct EditedPayload {
    pub text: String,
    /// The version of the event type whose schema the edited payload matches.
    pub version: i64,
}
