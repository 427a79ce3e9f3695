//! What operators do to endpoints.

use std::sync::Arc;

use weir_model::{
    Action, Endpoint, EventType, Issued, Job, JobAction, MessageFilter, MessageRef, Names, RetryPolicy,
    TEST_EVENT_TYPE, Timestamp,
};

use super::jobs::{self, JobTerms};
use super::{MAX_REASON, no_such_message};
use crate::accounts::{Credentials, KeyTerms};
use crate::error::{Error, Result};
use crate::ids::new_id;
use crate::queue::{self, Queue};
use crate::rights::{Authorized, Right, to};
use crate::seen::Seen;
use crate::store::queue::{NewEvent, Publish};
use crate::store::{Cursor, NewAudit, Pause, Store, Tx};
use crate::text::{self, check_event_types, check_name, check_range};

const MAX_ENDPOINTS: usize = 1_000;

pub struct Endpoints {
    store: Store,
    queue: Arc<Queue>,
    credentials: Arc<Credentials>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum IfItExists {
    AddKey,
    Refuse,
}

impl Endpoints {
    pub fn new(store: Store, queue: Arc<Queue>, credentials: Arc<Credentials>) -> Self {
        Self { store, queue, credentials }
    }

    /// Issues a key, creating the endpoint if it is new, and subscribing it to these types.
    pub async fn connect_agent(
        &self,
        by: &Authorized<to::ManageCredentials>,
        id: &str,
        subscriptions: Names,
        terms: KeyTerms,
    ) -> Result<Issued> {
        self.connect(by, id, subscriptions, terms, IfItExists::AddKey).await
    }

    /// As [`Self::connect_agent`], but an id that is taken is an error. Two agents under one id share one queue.
    pub async fn create_agent(
        &self,
        by: &Authorized<to::ManageCredentials>,
        id: &str,
        subscriptions: Names,
    ) -> Result<Issued> {
        self.connect(by, id, subscriptions, KeyTerms::default(), IfItExists::Refuse).await
    }

    async fn connect(
        &self,
        by: &Authorized<to::ManageCredentials>,
        id: &str,
        subscriptions: Names,
        terms: KeyTerms,
        if_it_exists: IfItExists,
    ) -> Result<Issued> {
        check_name("The agent id", id).map_err(|error| error.about("id"))?;
        check_event_types("subscriptions", &subscriptions.0)?;
        if find_endpoint(&self.store, id).is_err() && self.store.routing().all().len() >= MAX_ENDPOINTS {
            let detail = format!("Weir holds at most {MAX_ENDPOINTS} endpoints. Reuse one.");
            return Err(Error::conflict("too_many_endpoints", detail));
        }
        let key = self.credentials.mint_key(by, id, terms)?;
        let audit = by.audit();
        let id = id.to_owned();
        let event_types = subscriptions.0.clone();
        let issued = self
            .store
            .write(move |tx| async move {
                tx.lock_event_types(&event_types).await?;
                if !tx.insert_endpoint(&id).await? && if_it_exists == IfItExists::Refuse {
                    let detail = format!("{id} exists already. Choose another id, or make a new key on its own page.");
                    return Err(Error::conflict("endpoint_exists", detail).about("id"));
                }
                queue::subscribe_in(&tx, &id, &event_types).await?;
                key.insert(&tx, audit).await
            })
            .await?;
        for event_type in &subscriptions.0 {
            // The key exists now and must be shown, so a failure here is left for the background to make good.
            self.queue.await_routing(event_type).await.ok();
        }
        Ok(issued)
    }

    /// `seen` is whether it was paused. One that is stays under its first pause, unless this one gives a reason.
    pub async fn pause(
        &self,
        by: &Authorized<to::Pause>,
        id: &str,
        reason: Option<&str>,
        seen: Seen<bool>,
    ) -> Result<Endpoint> {
        let reason = text::optional("reason", reason, MAX_REASON)?;
        let audit = NewAudit { comment: reason.clone(), ..self.audit_at(by, id)? };
        let pause = Pause { by: audit.actor.clone(), reason };
        let own_id = id.to_owned();
        self.store
            .write(move |tx| async move {
                let is_paused = lock_endpoint(&tx, &own_id).await?.paused;
                seen.check(&is_paused, "paused it")?;
                if !is_paused || pause.reason.is_some() {
                    tx.set_pause(&own_id, Some(&pause)).await?;
                }
                tx.audit(audit).await
            })
            .await?;
        find_endpoint(&self.store, id)
    }

    /// `seen` is when the pause began that the caller means to end.
    pub async fn resume(
        &self,
        by: &Authorized<to::Resume>,
        id: &str,
        seen: Seen<Option<Timestamp>>,
    ) -> Result<Endpoint> {
        let audit = self.audit_at(by, id)?;
        let own_id = id.to_owned();
        self.store
            .write(move |tx| async move {
                let endpoint = lock_endpoint(&tx, &own_id).await?;
                if endpoint.paused {
                    seen.check(&endpoint.paused_at, "paused it again")?;
                }
                tx.set_pause(&own_id, None).await?;
                tx.audit(audit).await
            })
            .await?;
        find_endpoint(&self.store, id)
    }

    pub async fn set_retry_policy(
        &self,
        by: &Authorized<to::ManageEndpoints>,
        id: &str,
        policy: RetryPolicy,
        seen: Seen<RetryPolicy>,
    ) -> Result<Endpoint> {
        let audit = self.audit_at(by, id)?;
        let attempts = check_range("maxAttempts", policy.max_attempts, 1..=100)?;
        let first = check_range("backoffSeconds", policy.backoff_seconds, 1..=86_400)?;
        let longest =
            check_range("maxBackoffSeconds", policy.max_backoff_seconds, first..=86_400).map_err(|error| Error {
                detail: format!("{} It cannot be shorter than the first delay.", error.detail),
                ..error
            })?;
        let audit = audit.saying(format!("Set retries: {attempts} attempts, {first} s to {longest} s apart"));
        let own_id = id.to_owned();
        self.store
            .write(move |tx| async move {
                seen.check(&lock_endpoint(&tx, &own_id).await?.retry_policy, "changed the retries")?;
                tx.set_retry_policy(&own_id, policy).await?;
                tx.audit(audit).await
            })
            .await?;
        find_endpoint(&self.store, id)
    }

    pub async fn subscribe(&self, by: &Authorized<to::ManageEndpoints>, id: &str, event_type: &str) -> Result<()> {
        let audit = self.audit_at(by, id)?.saying(format!("Subscribed to {event_type}"));
        check_name("eventTypeId", event_type)?;
        let id = id.to_owned();
        let event_types = [event_type.to_owned()];
        self.store
            .write(move |tx| async move {
                tx.lock_event_types(&event_types).await?;
                queue::subscribe_in(&tx, &id, &event_types).await?;
                tx.audit(audit).await
            })
            .await?;
        self.queue.await_routing(event_type).await
    }

    /// Ends a subscription and the delivery of its backlog, and starts the job that skips that.
    pub async fn unsubscribe(&self, by: &Authorized<to::ManageEndpoints>, id: &str, event_type: &str) -> Result<Job> {
        let audit = self.audit_at(by, id)?;
        let terms = JobTerms { reason: format!("Unsubscribed from {event_type}"), ..JobTerms::default() };
        // It names no user: it finishes a change that has been made, so it must not stop with its starter's right.
        let mut new = jobs::new_job(&audit, JobAction::Skip, terms, self.store.now());
        new.job.endpoint_id = Some(id.to_owned());
        let id = id.to_owned();
        let event_type = event_type.to_owned();
        self.store
            .write(move |tx| async move {
                tx.lock_event_types(std::slice::from_ref(&event_type)).await?;
                if !tx.delete_subscription(&id, &event_type, &new.job.job_id).await? {
                    let detail = "The endpoint does not subscribe to that event type.";
                    return Err(Error::not_found("subscription_not_found", detail));
                }
                new.job.total = tx.unresolved_count(&id, &event_type).await?;
                tx.audit(audit.clone().saying(&new.job.reason)).await?;
                jobs::insert(&tx, new, NewAudit { action: Action::StartJob, ..audit }).await
            })
            .await
    }

    /// Gives one endpoint a harmless message, whatever it subscribes to.
    pub async fn send_test_event(&self, by: &Authorized<to::ManageEndpoints>, id: &str) -> Result<MessageRef> {
        let audit = self.audit_at(by, id)?.saying("Sent a test event");
        let test_type = EventType {
            event_type_id: TEST_EVENT_TYPE.into(),
            name: None,
            description: Some("Sent from the console, to check that an agent is connected.".into()),
            json_schema: "{}".into(),
            session_key_path: None,
        };
        self.store.write(move |tx| async move { queue::insert_type(&tx, test_type).await }).await?;

        let event = NewEvent {
            id: new_id(),
            event_type_id: TEST_EVENT_TYPE.into(),
            session_id: new_id(),
            idempotency_key: None,
            traceparent: None,
            attributes: None,
            payload: r#"{"test": true}"#.into(),
        };
        let sent = MessageFilter { event_id: Some(event.id.clone()), ..MessageFilter::default() };
        let publish = Publish {
            publisher: by.operator().email.clone(),
            events: vec![event],
            max_backlog: i64::MAX,
            only_to: Some(id.to_owned()),
            audit: Some(audit),
            memory: None,
        };
        self.store.publish(publish).await?;
        self.store.messages(&sent, Cursor::START, 1).await?.first().map(MessageRef::from).ok_or_else(no_such_message)
    }

    /// An error if there is no such endpoint.
    fn audit_at(&self, by: &Authorized<impl Right>, id: &str) -> Result<NewAudit> {
        Ok(NewAudit { endpoint_id: Some(find_endpoint(&self.store, id)?.id), ..by.audit() })
    }
}

pub(super) fn find_endpoint(store: &Store, id: &str) -> Result<Endpoint> {
    store.routing().of(id).map(|routes| routes.endpoint.clone()).ok_or_else(no_such_endpoint)
}

async fn lock_endpoint(tx: &Tx, id: &str) -> Result<Endpoint> {
    tx.lock_endpoint(id).await?.ok_or_else(no_such_endpoint)
}

fn no_such_endpoint() -> Error {
    Error::not_found("endpoint_not_found", "There is no such endpoint. List the endpoints to check its id.")
}
