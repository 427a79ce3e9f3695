//! What operators do to endpoints.

use weir_model::{
    Action, Endpoint, EventType, Issued, Job, JobAction, MessageFilter, MessageRef, Names, RetryPolicy, TEST_EVENT_TYPE,
};

use super::jobs::{self, JobTerms};
use super::no_such_message;
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::credentials::{self, KeyTerms};
use crate::identity::{Operator, Target};
use crate::ids::new_id;
use crate::queue;
use crate::store::queue::{NewEvent, Publish};
use crate::store::{Cursor, NewAudit};
use crate::text::{check_name, check_range};

const MAX_ENDPOINTS: usize = 1_000;

pub fn find(app: &App, id: &str) -> Result<Endpoint> {
    let found = app.store.routing().of(id).map(|routes| routes.endpoint.clone());
    found.ok_or_else(|| {
        Error::not_found("endpoint_not_found", "There is no such endpoint. List the endpoints to check its id.")
    })
}

async fn authorize(app: &App, operator: &Operator, action: Action, id: &str) -> Result<NewAudit> {
    let audit = operator.authorize_on(app, action, Target { endpoint_id: Some(id), ..Target::default() }).await?;
    find(app, id).map(|_| audit)
}

/// Issues a key, creating the endpoint if it is new, and subscribing it to these types.
pub async fn connect_agent(
    app: &App,
    operator: &Operator,
    id: &str,
    subscriptions: Names,
    terms: KeyTerms,
) -> Result<Issued> {
    let audit = operator.authorize(app, Action::ManageCredentials).await?;
    check_name("The agent id", id)?;
    subscriptions.0.iter().try_for_each(|name| check_name("An event type", name))?;
    if find(app, id).is_err() && app.store.routing().all().len() >= MAX_ENDPOINTS {
        return Err(Error::conflict(
            "too_many_endpoints",
            format!("Weir holds at most {MAX_ENDPOINTS} endpoints. Reuse one."),
        ));
    }
    let (key, issued) = credentials::mint_key(app, id, terms)?;
    let id = id.to_owned();
    let event_types = subscriptions.0.clone();
    app.store
        .write(move |tx| async move {
            tx.lock_event_types(&event_types).await?;
            tx.insert_endpoint(&id).await?;
            queue::subscribe_in(&tx, &id, &event_types).await?;
            credentials::insert(&tx, &key, audit).await
        })
        .await?;
    for event_type in &subscriptions.0 {
        // The key exists now and must be shown, so a failure here is left for the background to make good.
        app.queue.await_routing(event_type).await.ok();
    }
    Ok(issued)
}

pub async fn set_paused(app: &App, operator: &Operator, id: &str, paused: bool) -> Result<Endpoint> {
    let audit = authorize(app, operator, if paused { Action::Pause } else { Action::Resume }, id).await?;
    let own_id = id.to_owned();
    app.store
        .write(move |tx| async move {
            tx.set_paused(&own_id, paused).await?;
            tx.audit(audit).await
        })
        .await?;
    find(app, id)
}

pub async fn set_retry_policy(app: &App, operator: &Operator, id: &str, policy: RetryPolicy) -> Result<Endpoint> {
    let audit = authorize(app, operator, Action::ManageEndpoints, id).await?;
    let attempts = check_range("maxAttempts", policy.max_attempts, 1..=100)?;
    let first = check_range("backoffSeconds", policy.backoff_seconds, 1..=86_400)?;
    let longest = check_range("maxBackoffSeconds", policy.max_backoff_seconds, first..=86_400)?;
    let (own_id, audit) =
        (id.to_owned(), audit.saying(format!("Set retries: {attempts} attempts, {first} s to {longest} s apart")));
    app.store
        .write(move |tx| async move {
            tx.set_retry_policy(&own_id, policy).await?;
            tx.audit(audit).await
        })
        .await?;
    find(app, id)
}

pub async fn subscribe(app: &App, operator: &Operator, id: &str, event_type: &str) -> Result<()> {
    let audit = authorize(app, operator, Action::ManageEndpoints, id).await?;
    check_name("eventTypeId", event_type)?;
    let audit = audit.saying(format!("Subscribed to {event_type}"));
    let id = id.to_owned();
    let event_types = [event_type.to_owned()];
    app.store
        .write(move |tx| async move {
            tx.lock_event_types(&event_types).await?;
            queue::subscribe_in(&tx, &id, &event_types).await?;
            tx.audit(audit).await
        })
        .await?;
    app.queue.await_routing(event_type).await
}

/// Ends a subscription and the delivery of its backlog, and starts the job that skips that.
pub async fn unsubscribe(app: &App, operator: &Operator, id: &str, event_type: &str) -> Result<Job> {
    let audit = authorize(app, operator, Action::ManageEndpoints, id).await?;
    let terms = JobTerms { reason: format!("Unsubscribed from {event_type}"), rate_per_second: None, trial_size: None };
    // It names no user: it finishes a change that has been made, so it must not stop with its starter's right.
    let mut job = jobs::new_job(&audit, JobAction::Skip, terms, app.now());
    let endpoint = id.to_owned();
    let event_type = event_type.to_owned();
    app.store
        .write(move |tx| async move {
            tx.lock_event_types(std::slice::from_ref(&event_type)).await?;
            if !tx.delete_subscription(&endpoint, &event_type, &job.job_id).await? {
                return Err(Error::not_found(
                    "subscription_not_found",
                    "The endpoint does not subscribe to that event type.",
                ));
            }
            job.total = tx.unresolved_count(&endpoint, &event_type).await?;
            tx.audit(audit.clone().saying(&job.reason)).await?;
            jobs::insert(&tx, &job, NewAudit { action: Action::StartJob, ..audit }).await?;
            Ok(job)
        })
        .await
}

/// Gives one endpoint a harmless message, whatever it subscribes to.
pub async fn send_test_event(app: &App, operator: &Operator, id: &str) -> Result<MessageRef> {
    let audit = authorize(app, operator, Action::ManageEndpoints, id).await?.saying("Sent a test event");
    let test_type = EventType {
        event_type_id: TEST_EVENT_TYPE.into(),
        name: None,
        description: Some("Sent from the console, to check that an agent is connected.".into()),
        json_schema: "{}".into(),
        session_key_path: None,
    };
    app.store.write(move |tx| async move { queue::insert_type(&tx, test_type).await }).await?;

    let event = NewEvent {
        id: new_id(),
        event_type_id: TEST_EVENT_TYPE.into(),
        session_id: new_id(),
        idempotency_key: None,
        traceparent: None,
        payload: r#"{"test": true}"#.into(),
    };
    let sent = MessageFilter { event_id: Some(event.id.clone()), ..MessageFilter::default() };
    let publish = Publish {
        publisher: operator.email.clone(),
        events: vec![event],
        max_backlog: i64::MAX,
        only_to: Some(id.to_owned()),
        audit: Some(audit),
        memory: None,
    };
    app.store.publish(publish).await?;
    app.store.messages(&sent, Cursor::START, 1).await?.first().map(MessageRef::from).ok_or_else(no_such_message)
}
