//! Runs a commit group's publish commands, which store events and create a message for each subscriber.

use std::collections::BTreeSet;

use either::Either;
use weir_common::error::{Code, Error, Kind, Result};
use weir_model::life_cycle::Command;
use weir_model::{EndpointId, EventId, EventTypeId, Timestamp};

use super::CommitGroup;
use crate::catalog::Routing;
use crate::queue::messages::NewMessage;
use crate::queue::rows::RowWrites;
use crate::queue::working_set::AttributedCommand;
use crate::queue::{
    Actor, IdempotencyKey, ImportedFailure, MAX_MESSAGES_PER_PUBLISH, NewEvent, Publish, PublishCommand, Published,
    QueueTx,
};
use crate::search::SeqRange;
use crate::signals::Stage;
use crate::sql::errors;
use crate::sql::value::{Param, Value};
use crate::statistics::PublishCounts;

/// An event that is to be stored.
pub(super) struct AcceptedEvent<'a> {
    publisher: &'a String,
    event: &'a NewEvent,
    subscribers: i64,
}

/// A range of consecutive `seq` numbers that belong to one event's messages. An event has more than one span only if
/// another replica's publish took numbers in between, or if the event was replayed.
pub(super) struct EventSpan {
    span: SeqRange,
    event_id: EventId,
    payload_bytes: i64,
}

impl<'a, T: QueueTx> CommitGroup<'a, T> {
    pub(super) fn publish(&mut self, commands: &[&'a PublishCommand]) -> Result<Vec<Result<Vec<Published>>>> {
        let mut answers = Vec::new();
        for PublishCommand { publish, routed } in commands {
            answers.push(
                match check_order(publish, routed, &self.routing).and_then(|()| self.check_limits(publish, None)) {
                    Ok(()) => Ok(self.accept(publish)?),
                    Err(refusal) => Err(refusal),
                },
            );
        }
        Ok(answers)
    }

    /// Checks a publish against the size and backlog limits, ignoring the limit of the endpoint `exempt`. Events with a
    /// known idempotency key do not count, so a retry gets its original result even when the backlog is full.
    pub(super) fn check_limits(&self, publish: &Publish, exempt: Option<&EndpointId>) -> Result<()> {
        message_count(publish, &self.routing)?;
        let is_new = |event: &&NewEvent| {
            idempotency_key(publish, event).is_none_or(|key| !self.allocator.results_by_key.contains_key(&key))
        };
        let new_events = || publish.events.iter().filter(is_new);
        self.allocator.check_backlog(new_events().count(), publish.max_backlog)?;
        let endpoints = new_events().flat_map(|event| destinations(publish, event, &self.routing)).flatten();
        self.allocator.check_endpoint_backlogs(endpoints.filter(|endpoint| Some(*endpoint) != exempt))
    }

    /// Adds the events and their messages to the commit group. The publish must have passed [`Self::check_limits`].
    pub(super) fn accept(&mut self, publish: &'a Publish) -> Result<Vec<Published>> {
        let routing = self.routing.clone();
        let mut answers = Vec::new();
        for event in &publish.events {
            let key = idempotency_key(publish, event);
            if let Some(first_answer) = key.and_then(|key| self.allocator.results_by_key.get(&key)) {
                answers.push(first_answer.clone());
                continue;
            }
            let seed = NewMessage {
                event_id: &event.id,
                event_type_id: &event.event_type_id,
                session_id: &event.session_id,
                payload_bytes: event.payload.len() as i64,
                deliver_at: event.deliver_at,
                replayed_by: None,
            };
            for destination in destinations(publish, event, &routing) {
                let seq = self.add_message(&seed, destination)?;
                if let Some(ImportedFailure { group_id, details, .. }) = event.imported_failure.as_deref() {
                    // The first attempt failed outside Weir, so record it as a claim followed by a failure.
                    self.working_set.apply(seq, AttributedCommand::by_weir(&Command::Claim { lease_seconds: 0 }))?;
                    self.working_set.apply(
                        seq,
                        AttributedCommand {
                            command: &Command::FailOutside { group: group_id.clone() },
                            by: &Actor::Weir,
                            details,
                        },
                    )?;
                    destination.into_iter().for_each(|endpoint| self.working_set.throughput.count_imported(endpoint));
                }
            }
            let subscribers = routing.subscribers(&event.event_type_id).len() as i64;
            let answer = Published { event_id: event.id.clone(), session_id: event.session_id.clone(), subscribers };
            self.allocator.results_by_key.extend(key.map(|key| (key, answer.clone())));
            self.events.push(AcceptedEvent { publisher: &publish.publisher, event, subscribers });
            answers.push(answer);
        }
        if let Some(audit) = &publish.audit {
            self.working_set.side_effects.audit(audit, None);
        }
        Ok(answers)
    }

    /// Creates a message at `endpoint`, or an unrouted one, and returns its `seq`.
    pub(super) fn add_message(&mut self, seed: &NewMessage<'_>, endpoint: Option<&EndpointId>) -> Result<i64> {
        let seq = self.allocate_seq(endpoint)?;
        self.working_set.create(seq, seed);
        if let Some(endpoint) = endpoint {
            self.working_set.assign_endpoint(seq, endpoint)?;
        }
        match self.spans.last_mut().filter(|last| last.event_id == *seed.event_id && last.span.last_seq + 1 == seq) {
            Some(last) => last.span.last_seq = seq,
            None => self.spans.push(EventSpan {
                span: SeqRange { first_seq: seq, last_seq: seq },
                event_id: seed.event_id.to_owned(),
                payload_bytes: seed.payload_bytes,
            }),
        }
        Ok(seq)
    }
}

/// Yields the endpoint of each of an event's messages. An event without subscribers gets one unrouted message (`None`).
pub(super) fn destinations<'r>(
    publish: &'r Publish,
    event: &NewEvent,
    routing: &'r Routing,
) -> impl Iterator<Item = Option<&'r EndpointId>> + use<'r> {
    let subscribers = routing.subscribers(&event.event_type_id);
    match &publish.only_to {
        None if !subscribers.is_empty() => Either::Left(subscribers.iter().map(Some)),
        only_to => Either::Right(std::iter::once(only_to.as_ref())),
    }
}

/// Fails if an event could overtake older events of its session that have yet to be routed to their first subscriber.
pub(super) fn check_order(publish: &Publish, routed: &BTreeSet<EventTypeId>, routing: &Routing) -> Result<()> {
    let mut ahead = publish.events.iter().flat_map(|event| routing.types_to_route_before(&event.event_type_id));
    if ahead.all(|event_type| routed.contains(event_type)) { Ok(()) } else { Err(errors::routing_changed()) }
}

/// Returns how many messages the publish creates, or an error if that is over the limit.
pub(super) fn message_count(publish: &Publish, routing: &Routing) -> Result<usize> {
    let size = publish.events.iter().map(|event| destinations(publish, event, routing).count()).sum();
    if size <= MAX_MESSAGES_PER_PUBLISH {
        return Ok(size);
    }
    let detail = format!(
        "These events would make {size} messages, one for each subscriber of each, and one publish makes at most \
         {MAX_MESSAGES_PER_PUBLISH}. Split the batch."
    );
    Err(Error::new(Kind::TooLarge, Code::BatchTooLarge, detail))
}

pub(super) fn idempotency_key<'a>(publish: &'a Publish, event: &'a NewEvent) -> Option<IdempotencyKey<'a>> {
    event.idempotency_key.as_deref().map(|key| IdempotencyKey { publisher: &publish.publisher, key })
}

impl AcceptedEvent<'_> {
    pub fn stage(&self, now: Timestamp) -> Option<Stage> {
        self.event.context.traceparent.is_some().then(|| Stage::publish(self.event, self.subscribers, now))
    }

    pub fn count_in(&self, tally: &mut PublishCounts) {
        tally.add(self.publisher, &self.event.event_type_id, 1);
    }

    pub fn rows<'s>(&'s self, rows: &mut RowWrites<'s>) {
        let NewEvent { id, session_id, idempotency_key, version, context, payload, imported_failure, .. } = self.event;
        rows.insert(
            "events",
            [
                ("id", id.value()),
                ("session_id", session_id.value()),
                ("publisher", self.publisher.value()),
                ("idempotency_key", idempotency_key.value()),
                ("subscribers", self.subscribers.value()),
                ("version", version.value()),
                ("traceparent", context.traceparent.value()),
                ("attributes", context.attributes.value()),
                ("correlation_id", context.correlation_id.value()),
                ("originating_message_id", context.originating_message_id.value()),
                (
                    "envelope",
                    imported_failure
                        .as_ref()
                        .map_or(Value::Text(None), |imported_failure| imported_failure.envelope.value()),
                ),
                ("payload", payload.value()),
            ],
        );
    }
}

impl EventSpan {
    pub fn rows<'s>(&'s self, rows: &mut RowWrites<'s>) {
        rows.insert(
            "event_spans",
            [
                ("first_seq", self.span.first_seq.value()),
                ("last_seq", self.span.last_seq.value()),
                ("event_id", self.event_id.value()),
                ("payload_bytes", self.payload_bytes.value()),
            ],
        );
    }
}
