//! Implements the operations that manage endpoints: creating, pausing, configuring, subscribing and retiring them.

use std::sync::Arc;

use weir_access::accounts::Credentials;
use weir_access::rights::{Authorized, Right, to};
use weir_common::error::{Code, Error, Result};
use weir_common::precondition::Precondition;
use weir_common::text::{self, MAX_REASON, check_name};
use weir_model::{Endpoint, EndpointId, EndpointLimits, Job, RetryPolicy, Timestamp};
use weir_store::audits::NewAudit;
use weir_store::catalog::Pause;
use weir_store::{Store, Tx};

use super::policies::{check_limits, check_retries};
use super::withdrawal::{BacklogPolicy, BacklogSkipJob, Retired};
use crate::lookup::{find_endpoint, no_such_endpoint};
use crate::queue::{self, Queue};

const MAX_ENDPOINTS: i64 = 1_000;

/// The service that changes endpoints and their subscriptions.
pub struct Endpoints {
    pub(super) store: Store,
    pub(super) queue: Arc<Queue>,
    pub(super) credentials: Arc<Credentials>,
}

impl Endpoints {
    pub fn new(store: Store, queue: Arc<Queue>, credentials: Arc<Credentials>) -> Self {
        Self { store, queue, credentials }
    }

    /// Pauses delivery. `seen` is whether the caller saw the endpoint as paused. An existing pause keeps its author and
    /// time, unless this call gives a reason.
    pub async fn pause(
        &self,
        by: &Authorized<to::Pause>,
        id: &EndpointId,
        reason: Option<&str>,
        seen: Precondition<bool>,
    ) -> Result<Endpoint> {
        let reason = text::optional("reason", reason, MAX_REASON)?;
        let audit = NewAudit { comment: reason.clone(), ..self.authorize_and_prepare_audit(by, id).await? };
        let pause = Pause { by: audit.actor.clone(), reason };
        self.update(by, id, move |tx, endpoint| async move {
            seen.check(&endpoint.paused, "paused it")?;
            if !endpoint.paused || pause.reason.is_some() {
                tx.set_pause(&endpoint.id, Some(&pause)).await?;
            }
            tx.audit(audit).await
        })
        .await
    }

    /// Resumes delivery. `seen` is the start time of the pause that the caller means to end.
    pub async fn resume(
        &self,
        by: &Authorized<to::Resume>,
        id: &EndpointId,
        seen: Precondition<Option<Timestamp>>,
    ) -> Result<Endpoint> {
        let audit = self.authorize_and_prepare_audit(by, id).await?;
        self.update(by, id, move |tx, endpoint| async move {
            if endpoint.paused {
                seen.check(&endpoint.paused_at, "paused it again")?;
            }
            tx.set_pause(&endpoint.id, None).await?;
            tx.audit(audit).await
        })
        .await
    }

    pub async fn set_retry_policy(
        &self,
        by: &Authorized<to::ManageEndpoints>,
        id: &EndpointId,
        policy: RetryPolicy,
        seen: Precondition<RetryPolicy>,
    ) -> Result<Endpoint> {
        let audit = self
            .authorize_and_prepare_audit(by, id)
            .await?
            .with_comment(format!("Set retries: {}", check_retries(policy)?));
        self.update(by, id, move |tx, endpoint| async move {
            seen.check(&endpoint.retry_policy, "changed the retries")?;
            tx.set_retry_policy(&endpoint.id, policy).await?;
            tx.audit(audit).await
        })
        .await
    }

    pub async fn set_limits(
        &self,
        by: &Authorized<to::ManageEndpoints>,
        id: &EndpointId,
        limits: EndpointLimits,
        seen: Precondition<EndpointLimits>,
    ) -> Result<Endpoint> {
        let audit = self
            .authorize_and_prepare_audit(by, id)
            .await?
            .with_comment(format!("Set limits: {}", check_limits(limits)?));
        self.update(by, id, move |tx, endpoint| async move {
            seen.check(&endpoint.limits, "changed the limits")?;
            tx.set_limits(&endpoint.id, limits).await?;
            tx.audit(audit).await
        })
        .await
    }

    /// Runs `change` in a transaction that has locked the endpoint, and returns the endpoint as it is afterwards.
    pub(super) async fn update<F: Future<Output = Result<()>> + Send + 'static>(
        &self,
        by: &Authorized<impl Right>,
        id: &EndpointId,
        change: impl FnOnce(Tx, Endpoint) -> F + Clone + Send + 'static,
    ) -> Result<Endpoint> {
        let own_id = id.to_owned();
        self.store
            .write(move |tx| async move {
                let endpoint = lock_endpoint(&tx, &own_id).await?;
                change(tx, endpoint).await
            })
            .await?;
        find_endpoint(&self.store, by, id).await
    }

    /// Fails if the endpoint belongs to a bridge, which would take an agent's messages and have nowhere to send them.
    pub(super) fn refuse_bridged(&self, id: &EndpointId) -> Result<()> {
        let routing = self.store.routing();
        let Some(bridge) = routing.bridge_of(id) else { return Ok(()) };
        let detail = format!("{id} belongs to the bridge {bridge}. Choose another id, or retire that endpoint first.");
        Err(Error::conflict(Code::EndpointIsBridged, detail).about("id"))
    }

    /// Subscribes the endpoint to an event type, or to a prefix such as `github.*`.
    pub async fn subscribe(
        &self,
        by: &Authorized<to::ManageEndpoints>,
        id: &EndpointId,
        event_type: &str,
    ) -> Result<()> {
        let audit = self.authorize_and_prepare_audit(by, id).await?.with_comment(format!("Subscribed to {event_type}"));
        check_name("eventTypeId", event_type)?;
        self.refuse_bridged(id)?;
        let id = id.to_owned();
        let patterns = [event_type.to_owned()];
        self.store
            .write(move |tx| async move {
                tx.lock_subscriptions(&patterns).await?;
                lock_endpoint(&tx, &id).await?;
                queue::subscribe_in(&tx, &id, &patterns).await?;
                tx.audit(audit).await
            })
            .await?;
        self.queue.await_routing(&[event_type.to_owned()]).await
    }

    /// Ends a subscription, stops delivering its backlog, and starts a job that skips that backlog. Types that another
    /// of the endpoint's subscriptions covers are still delivered.
    pub async fn unsubscribe(
        &self,
        by: &Authorized<to::ManageEndpoints>,
        id: &EndpointId,
        event_type: &str,
        backlog: BacklogPolicy,
    ) -> Result<Job> {
        let audit =
            self.authorize_and_prepare_audit(by, id).await?.with_comment(format!("Unsubscribed from {event_type}"));
        let skipping = BacklogSkipJob::for_change(&audit, self.store.now());
        let id = id.to_owned();
        let event_type = event_type.to_owned();
        self.store
            .write(move |tx| async move {
                let patterns = std::slice::from_ref(&event_type);
                tx.lock_subscriptions(patterns).await?;
                let own = tx
                    .explicit_subscriptions(Some(&id))
                    .await?
                    .into_iter()
                    .map(|it| it.event_type_id)
                    .collect::<Vec<_>>();
                if !own.contains(&event_type) {
                    return Err(not_subscribed(&own, &event_type));
                }
                tx.delete_subscriptions(&id, patterns, skipping.job_id()).await?;
                tx.audit(audit).await?;
                skipping.start(&tx, backlog).await
            })
            .await
    }

    /// Retires the endpoint, which ends its keys and subscriptions. Its messages stay readable, and connecting an agent
    /// under its id restores it.
    pub async fn retire(
        &self,
        by: &Authorized<to::ManageEndpoints>,
        id: &EndpointId,
        backlog: BacklogPolicy,
    ) -> Result<Retired> {
        let audit = self.authorize_and_prepare_audit(by, id).await?.with_comment(format!("Retired the endpoint {id}"));
        let skipping = BacklogSkipJob::for_change(&audit, self.store.now());
        let id = id.to_owned();
        self.store
            .write(move |tx| async move {
                tx.lock_catalog().await?;
                let own = tx.explicit_subscriptions(Some(&id)).await?.into_iter().map(|it| it.event_type_id);
                tx.lock_subscriptions(&own.collect::<Vec<_>>()).await?;
                lock_endpoint(&tx, &id).await?;
                tx.retire_endpoint(&id, skipping.job_id()).await?;
                tx.audit(audit).await?;
                skipping.start_if_needed(&tx, backlog).await
            })
            .await
    }

    /// Returns an audit entry for this endpoint. Fails if it does not exist, or if the caller lacks the right there.
    pub(super) async fn authorize_and_prepare_audit(
        &self,
        by: &Authorized<impl Right>,
        id: &EndpointId,
    ) -> Result<NewAudit> {
        Ok(NewAudit { endpoint_id: Some(find_endpoint(&self.store, by, id).await?.id), ..by.audit() })
    }
}

/// Creates the endpoint within a transaction. Returns false if it already exists.
pub(crate) async fn create_endpoint_in(tx: &Tx, id: &EndpointId) -> Result<bool> {
    let is_new = tx.insert_endpoint(id).await?;
    if is_new && tx.endpoint_count().await? > MAX_ENDPOINTS {
        let detail = format!("Weir holds at most {MAX_ENDPOINTS} endpoints. Reuse one, or retire one.");
        return Err(Error::conflict(Code::TooManyEndpoints, detail));
    }
    Ok(is_new)
}

fn not_subscribed(own: &[String], event_type: &str) -> Error {
    match own.iter().find(|prefix| weir_model::pattern_covers(prefix, event_type)) {
        Some(prefix) => Error::conflict(
            Code::SubscriptionImplied,
            format!("It gets that type through {prefix}. Unsubscribe it from that."),
        ),
        None => Error::not_found(Code::SubscriptionNotFound, "The endpoint does not subscribe to that event type."),
    }
}

pub(super) async fn lock_endpoint(tx: &Tx, id: &EndpointId) -> Result<Endpoint> {
    tx.lock_endpoint(id).await?.ok_or_else(no_such_endpoint)
}
