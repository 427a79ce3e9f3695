//! Limits how many requests one user, token or agent has in progress, and gives a busy operator's requests a low
//! priority.

use std::hash::Hash;
use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};
use weir_edge::{Clock, KeyedPermit, KeyedSemaphore, Meter, Refusal, Scheduler, yield_if_ready};

use crate::rights::{Caller, Operator};

/// A user's requests beyond this many at once get low priority. It is two because a page and its WebSocket often arrive
/// together.
const HIGH_PRIORITY_AT_ONCE: usize = 2;
const LARGE_RESPONSE_MEMORY: usize = 64 << 20;
/// The memory reserved for one large response. That is about the size of a message with a payload of 1 MiB, its four
/// earlier versions and its history of errors.
const LARGE_RESPONSE_BYTES: u32 = 8 << 20;
/// This is fewer than fit in `LARGE_RESPONSE_MEMORY`, so that one caller cannot keep the others waiting.
const LARGE_RESPONSES_PER_CALLER: usize = 3;

/// The concurrency limits on authenticated callers.
pub struct CallerLimits {
    pub(super) operators: CallerLimit,
    pub(super) agents: CallerLimit,
    scheduler: Arc<Scheduler>,
    /// Counts each user's requests in progress across all of their tokens. Nothing waits on it: only tickets are taken.
    in_progress: KeyedSemaphore,
    large_responses: KeyedSemaphore,
    large_response_memory: Semaphore,
}

/// A limit on how many requests each caller may have running, and how many more queued.
pub(super) struct CallerLimit {
    pub permit_limit: usize,
    pub queue_limit: usize,
    pub permits: KeyedSemaphore,
    pub meter: Meter,
}

impl CallerLimits {
    pub(super) fn new(scheduler: Arc<Scheduler>, clock: &Clock) -> Self {
        Self {
            operators: CallerLimit::new("user-concurrency", 16, 256, clock),
            // Agents get a high limit, because requests that wait for the disk together share one commit.
            agents: CallerLimit::new("agent-concurrency", 128, 896, clock),
            scheduler,
            in_progress: KeyedSemaphore::new(0),
            large_responses: KeyedSemaphore::new(LARGE_RESPONSES_PER_CALLER),
            large_response_memory: Semaphore::new(LARGE_RESPONSE_MEMORY),
        }
    }

    /// Waits for one of the caller's permits, and runs the request. Each `kind` of request has its own queue, so that a
    /// settle never waits behind publishes, nor a page behind searches. Keep the returned permit until the response has
    /// been sent.
    pub async fn run<F: Future>(
        &self,
        caller: &Caller,
        kind: impl Hash + Copy,
        request: F,
    ) -> Result<(F::Output, KeyedPermit), Refusal> {
        let request = yield_if_ready(request);
        let Caller::Operator(operator) = caller else {
            let permit = self.agents.acquire(&caller.partition(), kind).await?;
            return Ok((self.scheduler.high_priority(request).await, permit));
        };
        let of_user = self.in_progress.ticket((operator.fairness_key(), kind));
        let name = operator.token_id.as_ref().map_or_else(|| operator.mcp_partition(), |id| format!("token:{id}"));
        let permit = self.operators.acquire(&name, kind).await?;
        let output = match of_user.ahead() < HIGH_PRIORITY_AT_ONCE {
            true => self.scheduler.high_priority(request).await,
            false => self.scheduler.low_priority((name, kind), request).await,
        };
        Ok((output, permit))
    }

    /// Waits for the memory to build a large response. Keep the first permit, which is the caller's own, until the
    /// response has been sent, so that a slow reader delays only themselves. Keep the second, which is shared memory,
    /// until the response has been built.
    pub async fn reserve_large_response(&self, operator: &Operator) -> (KeyedPermit, Option<SemaphorePermit<'_>>) {
        let of_caller = self.large_responses.acquire(operator.fairness_key()).await;
        (of_caller, self.large_response_memory.acquire_many(LARGE_RESPONSE_BYTES).await.ok())
    }
}

impl CallerLimit {
    fn new(policy: &'static str, permit_limit: usize, queue_limit: usize, clock: &Clock) -> Self {
        let meter = Meter::new(policy, clock.clone());
        Self { permit_limit, queue_limit, permits: KeyedSemaphore::new(permit_limit), meter }
    }

    async fn acquire(&self, caller: &str, kind: impl Hash) -> Result<KeyedPermit, Refusal> {
        let ticket = self.permits.ticket((caller, kind));
        if ticket.ahead() >= self.permit_limit + self.queue_limit {
            return Err(self.meter.refuse(caller, None));
        }
        self.meter.admit();
        Ok(ticket.wait().await)
    }
}
