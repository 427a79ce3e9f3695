use std::collections::{BTreeMap, BTreeSet, HashMap};

use either::Either;

use super::Group;
use crate::error::{Error, Kind, Result};
use crate::store::queue::rows::Rows;
use crate::store::queue::sessions::LockedSession;
use crate::store::queue::{
    IdempotencyKey, MAX_MESSAGES_PER_PUBLISH, NewEvent, Opened, Opening, Publish, Published, QueueTx, SessionKey,
};
use crate::store::value::{Param, Value};
use crate::store::{Routing, failure};

pub(super) struct Offered<'a> {
    pub publish: &'a Publish,
    pub routed: &'a BTreeSet<String>,
}

/// An event that is to be stored.
pub(super) struct Accepted<'a> {
    publisher: &'a String,
    event: &'a NewEvent,
    subscribers: i64,
    /// The first and last of each run of consecutive messages. Only another replica's publish makes a second.
    spans: Vec<[i64; 2]>,
}

/// What the publishes of one group draw on, in turn.
struct Stock<'a> {
    seqs: std::vec::IntoIter<i64>,
    answered: HashMap<IdempotencyKey<'a>, Published>,
    backlog: i64,
}

impl<'a, T: QueueTx> Group<'a, T> {
    pub(super) async fn publish(&mut self, offers: &[Offered<'a>]) -> Result<Vec<Result<Vec<Published>>>> {
        if offers.is_empty() {
            return Ok(Vec::new());
        }
        let routing = self.routing.clone();
        let publishes: Vec<&Publish> = offers.iter().map(|offer| offer.publish).collect();
        let sizes: Vec<Result<usize>> = offers
            .iter()
            .map(|offer| check_order(offer, &routing).and_then(|()| check_size(offer.publish, &routing)))
            .collect();
        let fitting = || publishes.iter().zip(&sizes).filter(|(_, size)| size.is_ok()).map(|(publish, _)| *publish);

        let mut opening = opening(fitting(), &routing);
        opening.seqs = sizes.iter().flatten().sum();
        self.event_types.extend(&opening.event_types);
        // Or one of them could be an heir without this replica's knowing.
        let endpoints = opening.event_types.iter().flat_map(|event_type| routing.subscribers(event_type));
        self.endpoints.extend(endpoints.collect::<BTreeSet<_>>().into_iter().cloned());
        let opened = self.open(&mut opening).await?;
        let limit = fitting().map(|publish| publish.max_backlog).min().unwrap_or(i64::MAX);
        let mut stock = Stock {
            backlog: self.backlog(limit).await?,
            seqs: opened.seqs.into_iter(),
            answered: opened.repeats.into_iter().map(|(index, it)| (opening.idempotency_keys[index], it)).collect(),
        };

        let mut answers = Vec::new();
        for (publish, size) in publishes.iter().zip(sizes) {
            answers.push(match size.and_then(|_| stock.check_room(publish)) {
                Ok(()) => Ok(self.accept(publish, &routing, &mut stock)?),
                Err(refusal) => Err(refusal),
            });
        }
        Ok(answers)
    }

    /// Locks the sessions, and takes them into the working set.
    pub(super) async fn open(&mut self, opening: &mut Opening<'_>) -> Result<Opened> {
        let mut opened = self.tx.open(opening).await?;
        for (key, session) in opened.sessions.drain(..) {
            self.set.add_session(key, LockedSession::found(session));
        }
        for (key, leader_event_id) in opening.sessions.drain(..) {
            self.set.add_session(key, LockedSession::created(leader_event_id));
        }
        Ok(opened)
    }

    async fn backlog(&mut self, limit: i64) -> Result<i64> {
        if let Some(estimate) = self.memory.backlog.estimate(limit.saturating_sub(MAX_MESSAGES_PER_PUBLISH as i64)) {
            return Ok(estimate);
        }
        let count = self.tx.count_backlog().await?;
        self.memory.backlog.counted(count);
        Ok(count)
    }

    fn accept(&mut self, publish: &'a Publish, routing: &Routing, stock: &mut Stock<'a>) -> Result<Vec<Published>> {
        let mut answers = Vec::new();
        for event in &publish.events {
            let key = idempotency_key(publish, event);
            if let Some(first_answer) = key.and_then(|key| stock.answered.get(&key)) {
                answers.push(first_answer.clone());
                continue;
            }
            let mut spans = Vec::<[i64; 2]>::new();
            for destination in destinations(publish, event, routing) {
                let seq = stock.seqs.next().ok_or_else(|| Error::internal("too few numbers were drawn"))?;
                self.set.create(seq, event);
                if let Some(endpoint) = destination {
                    self.set.join(seq, endpoint)?;
                }
                match spans.last_mut() {
                    Some([_, last]) if *last + 1 == seq => *last = seq,
                    _ => spans.push([seq, seq]),
                }
                stock.backlog += 1;
                self.memory.backlog.add(1);
            }
            let subscribers = routing.subscribers(&event.event_type_id).len() as i64;
            let answer = Published { event_id: event.id.clone(), session_id: event.session_id.clone(), subscribers };
            stock.answered.extend(key.map(|key| (key, answer.clone())));
            self.events.push(Accepted { publisher: &publish.publisher, event, subscribers, spans });
            answers.push(answer);
        }
        self.set.consequences.audits.extend(&publish.audit);
        Ok(answers)
    }
}

impl Stock<'_> {
    /// A repeat gets its first answer, even when there is no room for anything new.
    fn check_room(&self, publish: &Publish) -> Result<()> {
        let is_repeat = |event| idempotency_key(publish, event).is_some_and(|key| self.answered.contains_key(&key));
        let new_events = publish.events.iter().filter(|event| !is_repeat(event)).count() as i64;
        if new_events == 0 || self.backlog.saturating_add(new_events) <= publish.max_backlog {
            return Ok(());
        }
        let detail = format!(
            "{} messages may be unresolved, which is Messages:MaxBacklog. Work some off or skip them, then retry.",
            publish.max_backlog
        );
        Err(Error::unavailable("backlog_full", detail))
    }
}

/// The endpoint of each of an event's messages. With no subscriber it has one, which is left unrouted.
fn destinations<'r>(
    publish: &'r Publish,
    event: &NewEvent,
    routing: &'r Routing,
) -> impl Iterator<Item = Option<&'r str>> + use<'r> {
    let subscribers = routing.subscribers(&event.event_type_id);
    match &publish.only_to {
        None if !subscribers.is_empty() => Either::Left(subscribers.iter().map(|endpoint| Some(&**endpoint))),
        only_to => Either::Right(std::iter::once(only_to.as_deref())),
    }
}

/// No event may get ahead of what an heir has still to inherit in its session.
fn check_order(offer: &Offered<'_>, routing: &Routing) -> Result<()> {
    let mut ahead = offer.publish.events.iter().flat_map(|event| routing.inherited_before(&event.event_type_id));
    if ahead.all(|event_type| offer.routed.contains(event_type)) { Ok(()) } else { Err(failure::routing_changed()) }
}

/// Returns how many messages it makes.
fn check_size(publish: &Publish, routing: &Routing) -> Result<usize> {
    let size = publish.events.iter().map(|event| destinations(publish, event, routing).count()).sum();
    if size <= MAX_MESSAGES_PER_PUBLISH {
        return Ok(size);
    }
    let detail = format!(
        "These events would make {size} messages, one for each subscriber of each, and one publish makes at most \
         {MAX_MESSAGES_PER_PUBLISH}. Split the batch."
    );
    Err(Error::new(Kind::TooLarge, "batch_too_large", detail))
}

fn idempotency_key<'a>(publish: &'a Publish, event: &'a NewEvent) -> Option<IdempotencyKey<'a>> {
    event.idempotency_key.as_deref().map(|key| IdempotencyKey { publisher: &publish.publisher, key })
}

fn opening<'a>(publishes: impl Iterator<Item = &'a Publish>, routing: &Routing) -> Opening<'a> {
    let mut opening = Opening::default();
    let mut sessions = BTreeMap::new();
    for publish in publishes {
        for event in &publish.events {
            opening.event_types.push(&event.event_type_id);
            opening.idempotency_keys.extend(idempotency_key(publish, event));
            for endpoint in destinations(publish, event, routing).flatten() {
                let key = SessionKey { endpoint_id: endpoint.to_owned(), session_id: event.session_id.clone() };
                sessions.entry(key).or_insert(&*event.id);
            }
        }
    }
    opening.event_types.sort_unstable();
    opening.event_types.dedup();
    opening.sessions = sessions.into_iter().collect();
    opening
}

impl Accepted<'_> {
    pub fn rows<'s>(&'s self, rows: &mut Rows<'s>) {
        rows.insert(
            "events",
            [
                ("id", self.event.id.value()),
                ("session_id", self.event.session_id.value()),
                ("publisher", self.publisher.value()),
                ("idempotency_key", self.event.idempotency_key.value()),
                ("subscribers", self.subscribers.value()),
                ("traceparent", self.event.traceparent.value()),
                ("attributes", self.event.attributes.value()),
                ("payload", self.event.payload.value()),
            ],
        );
        for [first, last] in &self.spans {
            rows.insert(
                "event_spans",
                [
                    ("first_seq", first.value()),
                    ("last_seq", last.value()),
                    ("event_id", self.event.id.value()),
                    ("payload_bytes", Value::Int(Some(self.event.payload.len() as i64))),
                ],
            );
        }
    }
}
