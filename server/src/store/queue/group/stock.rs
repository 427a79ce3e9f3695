//! What the new messages of one group draw on, in turn: their sessions, their numbers, and the room that is left.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Group;
use super::change::Changes;
use super::publish::{Offered, destinations, idempotency_key, size_of};
use crate::error::{Error, Result};
use crate::store::queue::sessions::LockedSession;
use crate::store::queue::{
    BACKLOG_FULL, IdempotencyKey, MAX_MESSAGES_PER_PUBLISH, Opening, Published, QueueTx, SessionKey,
};

#[derive(Default)]
pub(super) struct Stock<'a> {
    seqs: std::vec::IntoIter<i64>,
    pub answered: HashMap<IdempotencyKey<'a>, Published>,
    backlog: i64,
    /// Of the endpoints that have a limit on it.
    backlogs: HashMap<String, Backlog>,
}

struct Backlog {
    unresolved: i64,
    limit: i64,
}

impl<'a, T: QueueTx> Group<'a, T> {
    /// Locks all that the group's new messages need, and in one go, so that no two groups deadlock.
    pub(super) async fn prepare(&mut self, offers: &[Offered<'a>], commands: &[Changes<'a>]) -> Result<()> {
        let routing = self.routing.clone();
        let changes = || commands.iter().flat_map(|command| command.own);
        let publishes =
            offers.iter().map(|offer| offer.publish).chain(changes().filter_map(|it| it.follow_ups.as_deref()));

        let mut opening = Opening::default();
        let mut sessions = BTreeMap::new();
        let mut max_backlog = None::<i64>;
        for publish in publishes {
            let Ok(size) = size_of(publish, &routing) else { continue };
            opening.seqs += size;
            max_backlog = Some(max_backlog.unwrap_or(i64::MAX).min(publish.max_backlog));
            for event in &publish.events {
                opening.event_types.push(&event.event_type_id);
                opening.idempotency_keys.extend(idempotency_key(publish, event));
                for endpoint in destinations(publish, event, &routing).flatten() {
                    let key = SessionKey { endpoint_id: endpoint.to_owned(), session_id: event.session_id.clone() };
                    sessions.entry(key).or_insert(&*event.id);
                }
            }
        }
        let has_releases = changes().any(|change| change.command.may_join_session());
        if max_backlog.is_none() && !has_releases {
            return Ok(());
        }
        // SQLite needs no order, and so only a released message's session, which may not exist yet.
        let named = changes().filter(|change| T::LOCKS_ROWS || change.command.may_join_session());
        let named = Vec::from_iter(named.map(|change| &*change.message_id));
        for key in if named.is_empty() { Vec::new() } else { self.tx.sessions_of(&named).await? } {
            sessions.entry(key).or_insert("");
        }
        opening.event_types.sort_unstable();
        opening.event_types.dedup();
        opening.sessions = sessions.into_iter().collect();

        self.event_types.extend(&opening.event_types);
        // Or one of them could be an heir, or have a new limit, without this replica's knowing.
        let endpoints = BTreeSet::from_iter(opening.event_types.iter().flat_map(|it| routing.subscribers(it)));
        self.endpoints.extend(endpoints.iter().map(|id| (*id).clone()));
        self.open(opening).await?;
        match max_backlog {
            Some(limit) => self.count_backlogs(limit, endpoints).await,
            None => Ok(()),
        }
    }

    /// Locks the sessions, takes them into the working set, and draws the numbers.
    pub(super) async fn open(&mut self, opening: Opening<'a, '_>) -> Result<()> {
        let opened = self.tx.open(&opening).await?;
        for (key, session) in opened.sessions {
            self.set.add_session(key, LockedSession::found(session));
        }
        for (key, leader_event_id) in opening.sessions {
            self.set.add_session(key, LockedSession::created(leader_event_id));
        }
        self.stock.seqs = opened.seqs.into_iter();
        let first_answers = opened.repeats.into_iter().map(|(index, it)| (opening.idempotency_keys[index], it));
        self.stock.answered.extend(first_answers);
        Ok(())
    }

    pub(super) async fn count_backlogs(&mut self, limit: i64, endpoints: BTreeSet<&String>) -> Result<()> {
        self.stock.backlog = match self.memory.backlog.estimate(limit.saturating_sub(MAX_MESSAGES_PER_PUBLISH as i64)) {
            Some(estimate) => estimate,
            None => self.tx.count_backlog().await.inspect(|count| self.memory.backlog.counted(*count))?,
        };
        for endpoint in endpoints {
            if let Some(limit) = self.routing.limits(endpoint).max_backlog {
                let unresolved = self.tx.load_of(endpoint).await?.unresolved;
                self.stock.backlogs.insert(endpoint.clone(), Backlog { unresolved, limit });
            }
        }
        Ok(())
    }

    /// The number of a new message, which from now on takes up room.
    pub(super) fn draw(&mut self, endpoint: Option<&str>) -> Result<i64> {
        self.memory.backlog.add(1);
        self.stock.backlog += 1;
        if let Some(own) = endpoint.and_then(|endpoint| self.stock.backlogs.get_mut(endpoint)) {
            own.unresolved += 1;
        }
        self.stock.seqs.next().ok_or_else(|| Error::internal("too few numbers were drawn"))
    }
}

impl Stock<'_> {
    pub fn check_room(&self, new_events: usize, max_backlog: i64) -> Result<()> {
        if new_events == 0 || self.backlog.saturating_add(new_events as i64) <= max_backlog {
            return Ok(());
        }
        let detail =
            "Too many messages are unresolved for Messages:MaxBacklog. Work some off or skip them, then retry.";
        Err(Error::unavailable(BACKLOG_FULL, detail))
    }

    /// `endpoints` has that of each new message.
    pub fn check_room_at<'e>(&self, endpoints: impl Iterator<Item = &'e str>) -> Result<()> {
        let mut added = HashMap::<&str, i64>::new();
        for endpoint in endpoints.filter(|id| self.backlogs.contains_key(*id)) {
            *added.entry(endpoint).or_default() += 1;
        }
        for (endpoint, added) in added {
            let Some(Backlog { unresolved, limit }) = self.backlogs.get(endpoint) else { continue };
            if unresolved + added > *limit {
                let fix = if added > *limit { "Split the batch" } else { "Retry once it has worked some off" };
                let detail = format!(
                    "{endpoint} may have {limit} unresolved messages, and has {unresolved}. {fix}, or ask an Owner to raise its limit."
                );
                return Err(Error::unavailable(BACKLOG_FULL, detail));
            }
        }
        Ok(())
    }
}
