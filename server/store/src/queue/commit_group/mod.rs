//! Runs a commit group: several queue commands that share one transaction, as in "group commit". It locks and loads the
//! rows that the commands name, applies the commands in memory, and saves the difference.

mod allocator;
mod breakers;
mod change;
mod claim;
mod delivery_limits;
mod probes;
mod publish;
mod replay;
mod route;

use std::collections::BTreeSet;
use std::sync::Arc;

use weir_common::error::Result;
use weir_model::{EndpointId, EventTypeId};

use super::rows::RowWrites;
use super::working_set::WorkingSet;
use super::{Command, QueueTx, QueuedCommand, SaveRequest};
use crate::cache::StoreCache;
use crate::catalog::Routing;
use crate::signals::{Changes, Stage};
use crate::sql::errors;
use crate::statistics::{PublishCounts, Throughput};

/// The signals to send and the counts to add once a commit group has committed.
pub(crate) struct CommitResult {
    pub changes: Changes,
    pub published: PublishCounts,
    pub throughput: Throughput,
}

/// The state of a commit group while it runs. Each submodule adds the methods for one kind of command or one step.
struct CommitGroup<'a, T> {
    tx: &'a mut T,
    cache: &'a StoreCache,
    routing: Arc<Routing>,
    working_set: WorkingSet<'a>,
    allocator: allocator::Allocator<'a>,
    events: Vec<publish::AcceptedEvent<'a>>,
    spans: Vec<publish::EventSpan>,
    leased: Vec<i64>,
    breakers: breakers::LoadedBreakers,
    /// The event types and endpoints whose cached `routing` was relied on. `save` checks that it was up to date.
    event_types: BTreeSet<&'a EventTypeId>,
    endpoints: BTreeSet<EndpointId>,
}

/// Runs the commands in `tx`, and sets the result of each. The caller begins the transaction, and commits it if this
/// succeeds.
pub(crate) async fn run(
    tx: &mut impl QueueTx,
    cache: &StoreCache,
    commands: &mut [QueuedCommand],
) -> Result<CommitResult> {
    let mut group = CommitGroup {
        tx,
        cache,
        routing: cache.routing(),
        working_set: WorkingSet::new(cache.now(), cache.signals.stages.is_on()),
        allocator: allocator::Allocator::default(),
        events: Vec::new(),
        spans: Vec::new(),
        leased: Vec::new(),
        breakers: breakers::LoadedBreakers::new(),
        event_types: BTreeSet::new(),
        endpoints: BTreeSet::new(),
    };
    let mut claims = Vec::new();
    let mut changes = Vec::new();
    let mut publishes = Vec::new();
    let mut has_more_to_route = false;
    for queued in &*commands {
        match &queued.command {
            Command::Claim(request) => claims.push(&*request.input),
            Command::Change(request) => changes.push(&*request.input),
            Command::Publish(request) => publishes.push(&*request.input),
            Command::Route(request) => has_more_to_route = group.route(&request.input).await?,
            Command::Replay(request) => group.replay(&request.input).await?,
        }
    }

    // The commands are concurrent, since no caller has had a result yet, so they may be applied in any order.
    let mut claimed = group.claim(&claims).await?.into_iter();
    group.prepare(&publishes, &changes).await?;
    let mut changed = group.change(&changes).await?.into_iter();
    let mut published = group.publish(&publishes)?.into_iter();
    let mut saved = group.save().await?;
    group.working_set.side_effects.changes.stages = group.take_stages(&saved);
    if let [only] = &*commands
        && let Command::Route(request) = &only.command
        && request.input.sessions.is_none()
        && !has_more_to_route
    {
        group.end_routing(&request.input).await?;
    }
    let mut counts = PublishCounts::default();
    group.events.iter().for_each(|event| event.count_in(&mut counts));
    let throughput = Throughput { events: group.events.len() as u64, ..group.working_set.throughput };
    let done = CommitResult { changes: group.working_set.side_effects.changes, published: counts, throughput };

    for queued in commands {
        match &mut queued.command {
            Command::Claim(request) => {
                request.result = claimed.next().map(|taken| taken.with_contents(&mut saved.contents));
            }
            Command::Change(request) => request.result = changed.next(),
            Command::Publish(request) => request.result = published.next(),
            Command::Route(request) => request.result = Some(has_more_to_route),
            Command::Replay(request) => request.result = Some(()),
        }
    }
    Ok(done)
}

impl<T: QueueTx> CommitGroup<'_, T> {
    /// Returns the publishes, waits and attempts that this commit group has ended, if traces are exported.
    fn take_stages(&mut self, saved: &super::SaveResult) -> Vec<Stage> {
        let Some(mut stages) = self.working_set.ended_attempts.take() else { return Vec::new() };
        let now = self.working_set.now;
        stages.extend(self.events.iter().filter_map(|event| event.stage(now)));
        stages.extend(self.leased.iter().filter_map(|seq| {
            let content = saved.contents.get(seq).filter(|content| content.context.traceparent.is_some())?;
            Some(Stage::wait(self.working_set.original(*seq)?, content.first_message_id.is_none(), now))
        }));
        stages
    }

    async fn save(&mut self) -> Result<super::SaveResult> {
        self.working_set.tally(&self.routing);
        let mut rows = RowWrites::default();
        self.events.iter().for_each(|event| event.rows(&mut rows));
        self.spans.iter().for_each(|span| span.rows(&mut rows));
        self.working_set.rows(&mut rows);
        let event_types = self.event_types.iter().copied().collect::<Vec<_>>();
        let endpoints = Vec::from_iter(&self.endpoints);

        let mut saved = super::SaveResult::default();
        if !rows.0.is_empty() || !event_types.is_empty() {
            let saving =
                SaveRequest { rows: &rows.0, leased: &self.leased, event_types: &event_types, endpoints: &endpoints };
            saved = self.tx.save(&saving).await?;
            let known = event_types.iter().map(|event_type| self.routing.subscribers(event_type).len());
            if saved.subscriptions != known.sum::<usize>() as i64 || Some(saved.revision) > self.routing.revision {
                return Err(errors::routing_changed());
            }
        }
        self.save_breakers().await?;
        self.working_set.side_effects.save_shared(self.tx).await?;
        Ok(saved)
    }
}
