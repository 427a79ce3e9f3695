//! The five commands that change messages in the database: publish, claim, change, route and replay.
//!
//! Commands that are waiting at the same time share one transaction, called a commit group (see [`commit_group`]). Each
//! database implements the steps of that transaction as [`QueueTx`].

mod command_queue;
mod commands;
mod commit_group;
mod failure_group_change;
mod job_change;
mod messages;
mod queue_tx;
mod rows;
mod sessions;
mod side_effects;
mod stages;
mod total_changes;
mod working_set;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use commands::Request;
use tokio::time::Instant;
use weir_common::error::{Code, Result};
use weir_model::{EndpointId, EventTypeId};

use crate::disk::WritePurpose;
use crate::jobs::JobStep;
use crate::sql::errors;
use crate::{Store, Writer};

pub(super) use command_queue::{CommandQueue, QueuedCommand};
pub use commands::*;
pub(super) use commit_group::{CommitResult, run};
pub(super) use messages::STORED_COLUMNS;
pub use messages::{EditedPayload, StoredMessage};
pub(super) use queue_tx::*;
pub(super) use rows::{Operation, RowSet};
pub(super) use sessions::{Session, SessionKey};

/// How long a command is retried after lock conflicts or routing changes.
const RETRY_TIMEOUT: Duration = Duration::from_secs(10);
/// A generous estimate of a message's row, with its indexes.
const BYTES_PER_MESSAGE: usize = 1_024;

impl Store {
    /// Stores all of the events, in order, or none.
    pub async fn publish(&self, publish: Publish) -> Result<Vec<Published>> {
        let _space = self.reserve_space(self.bytes_to_store(&publish), WritePurpose::Publish).await?;
        let publish = Arc::new(publish);
        let mut routed = BTreeSet::new();
        loop {
            self.route_earlier_events(&publish, &mut routed).await?;
            let command = PublishCommand { publish: publish.clone(), routed: routed.clone() };
            match self.submit(Command::Publish, command).await? {
                // Another event type gained its first subscriber in the meantime, so route again and retry.
                Err(error) if error.code == Code::RoutingChanged => {}
                published => return published,
            }
        }
    }

    /// Estimates the disk space that a publish needs. Payloads count twice, since the search index stores their words.
    fn bytes_to_store(&self, publish: &Publish) -> i64 {
        let routing = self.routing();
        let messages = |event: &NewEvent| routing.subscribers(&event.event_type_id).len().max(1);
        publish.events.iter().map(|event| (2 * event.payload.len() + messages(event) * BYTES_PER_MESSAGE) as i64).sum()
    }

    /// Routes older unrouted events in these events' sessions to their first subscribers, so that the new events queue
    /// up behind them. Adds the event types that it has dealt with to `routed`.
    async fn route_earlier_events(&self, publish: &Publish, routed: &mut BTreeSet<EventTypeId>) -> Result<()> {
        let routing = self.routing();
        for event_type in publish.events.iter().flat_map(|event| routing.types_to_route_before(&event.event_type_id)) {
            if let Some(first_subscriber) =
                routing.first_subscriber(event_type).filter(|_| !routed.contains(event_type))
            {
                let event_types = routing.unrouted_types_for(first_subscriber);
                Box::pin(self.route_sessions_of(publish, first_subscriber, &event_types)).await?;
                routed.extend(event_types);
            }
        }
        Ok(())
    }

    async fn route_sessions_of(
        &self,
        publish: &Publish,
        first_subscriber: &EndpointId,
        event_types: &[EventTypeId],
    ) -> Result<()> {
        let sessions =
            Vec::from_iter(publish.events.iter().map(|event| event.session_id.clone()).collect::<BTreeSet<_>>());
        let mut has_more = false;
        for event_type in event_types {
            has_more = has_more || self.has_unrouted(event_type, &sessions).await?;
        }
        while has_more {
            let route = Route {
                first_subscriber: first_subscriber.to_owned(),
                event_types: event_types.to_vec(),
                sessions: Some(sessions.clone()),
            };
            has_more = self.submit(Command::Route, route).await?;
        }
        Ok(())
    }

    /// Leases the oldest ready messages.
    pub async fn claim(&self, claim: Claim) -> Result<Claimed> {
        let _space = self.reserve_space(BYTES_PER_MESSAGE as i64, WritePurpose::Delivery).await?;
        self.submit(Command::Claim, claim).await
    }

    /// Applies the changes and returns a result for each. A rejected change does not affect the others.
    pub async fn change(&self, changes: Vec<Change>) -> Result<Vec<Result<StoredMessage, Rejection>>> {
        let bytes = changes.iter().flat_map(|change| &change.follow_ups).map(|it| self.bytes_to_store(it)).sum();
        let _space = self.reserve_space(bytes, WritePurpose::FollowUp).await?;
        let _space = self.reserve_space(changes.iter().map(bytes_of_error).sum(), WritePurpose::Failure).await?;
        let changes = Arc::new(changes);
        loop {
            let mut routed = BTreeSet::new();
            for follow_ups in changes.iter().filter_map(|change| change.follow_ups.as_ref()) {
                // Each list of follow-ups has different sessions, so each starts from an empty set.
                let mut routed_here = BTreeSet::new();
                self.route_earlier_events(follow_ups, &mut routed_here).await?;
                routed.extend(routed_here);
            }
            let command = ChangeCommand { changes: changes.clone(), job_step: None, routed };
            match self.submit(Command::Change, command).await? {
                Err(error) if error.code == Code::RoutingChanged => {}
                outcomes => return outcomes,
            }
        }
    }

    /// Applies the changes and adds them to the job's progress. Does neither if the job has moved on meanwhile.
    pub async fn take_job_step(&self, step: JobStep, changes: Vec<Change>) -> Result<()> {
        // Each change adds history and audit rows, and a large job must leave disk space for sign-ins and purges.
        let _space = self.reserve_space((changes.len() * BYTES_PER_MESSAGE) as i64, WritePurpose::Failure).await?;
        let command = ChangeCommand { changes: changes.into(), job_step: Some(step), routed: BTreeSet::new() };
        self.submit_for_job(Command::Change, command).await
    }

    /// Runs one step of a replay job, like [`Self::take_job_step`]. Deleted or erased events count as already handled.
    pub async fn replay(&self, replay: Replay) -> Result<()> {
        let _space =
            self.reserve_space((replay.event_ids.len() * BYTES_PER_MESSAGE) as i64, WritePurpose::Publish).await?;
        self.submit_for_job(Command::Replay, replay).await
    }

    async fn submit_for_job<I, R>(&self, kind: fn(Request<I, R>) -> Command, input: I) -> Result<()> {
        match self.submit(kind, input).await {
            Err(error) if error.code != Code::JobMovedOn => Err(error),
            _ => Ok(()),
        }
    }

    /// Routes one batch of the oldest unrouted events to their types' first subscriber. Returns true if more may
    /// remain.
    pub async fn route(&self, first_subscriber: &EndpointId) -> Result<bool> {
        let event_types = self.routing().unrouted_types_for(first_subscriber);
        if event_types.is_empty() {
            return Ok(false);
        }
        let route = Route { first_subscriber: first_subscriber.to_owned(), event_types, sessions: None };
        let has_more = self.submit(Command::Route, route).await?;
        if !has_more {
            self.0.cache.refresh().await?;
        }
        Ok(has_more)
    }

    /// Queues a command for a writer and waits for its result, retrying after lock conflicts and routing changes.
    /// `kind` is the variant of [`Command`], which determines the type of the result.
    async fn submit<I, R>(&self, kind: fn(Request<I, R>) -> Command, input: I) -> Result<R> {
        let input = Arc::new(input);
        let give_up_at = Instant::now() + RETRY_TIMEOUT;
        loop {
            let (request, answer) = Request::new(input.clone());
            let command = QueuedCommand::new(kind(request), &self.routing());
            let queue = match &self.0.writer {
                Writer::Sqlite(writer) => &writer.commands,
                Writer::Postgres(writer) => writer.tasks.sender_for(&command),
            };
            queue.send(command).await.map_err(|_| errors::unreachable())?;
            match answer.await.map_err(|_| errors::unreachable())? {
                Err(error) if Instant::now() > give_up_at => return Err(error),
                Err(error) if error.code == Code::RoutingChanged => Box::pin(self.0.cache.refresh()).await?,
                Err(error) if error.code == Code::DatabaseContended => {}
                outcome => return outcome,
            }
        }
    }
}

/// Estimates the disk space that a failure needs. The error is stored on the message, in the history and in the search
/// index, and each copy is rounded up to whole pages.
fn bytes_of_error(change: &Change) -> i64 {
    match &change.details {
        ChangeDetails::Failure(failure) => (4 * failure.error_text.len() + BYTES_PER_MESSAGE) as i64,
        _ => 0,
    }
}
