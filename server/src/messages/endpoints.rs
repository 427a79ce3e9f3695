//! What operators do to endpoints.

use std::sync::Arc;

use weir_model::{Action, Endpoint, EventType, Issued, Job, JobAction, Names, RetryPolicy};

use super::jobs::{self, JobTerms};
use super::{MessageRef, catalog, new_id};
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::credentials::{self, KeyTerms};
use crate::identity::{Operator, Target};
use crate::store::{NewAudit, NewEvent, Selection};
use crate::text::{check_name, check_range};

const MAX_ENDPOINTS: usize = 1_000;
const TEST_TYPE: &str = "weir.test";

pub fn find(app: &App, id: &str) -> Result<Endpoint> {
    let found = app.store.directory().endpoints.get(id).cloned();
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
    if find(app, id).is_err() && app.store.directory().endpoints.len() >= MAX_ENDPOINTS {
        return Err(Error::conflict(
            "too_many_endpoints",
            format!("Weir holds at most {MAX_ENDPOINTS} endpoints. Reuse one."),
        ));
    }
    let (id, (key, issued)) = (id.to_owned(), credentials::mint_key(app, id, terms)?);
    app.store
        .write(move |tx| async move {
            tx.insert_endpoint(&id).await?;
            for event_type in &subscriptions.0 {
                catalog::subscribe_in(&tx, &id, event_type).await?;
            }
            credentials::insert(&tx, &key, audit).await
        })
        .await?;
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
    let (id, event_type) = (id.to_owned(), event_type.to_owned());
    app.store
        .write(move |tx| async move {
            catalog::subscribe_in(&tx, &id, &event_type).await?;
            tx.audit(audit.saying(format!("Subscribed to {event_type}"))).await
        })
        .await
}

/// Ends a subscription, and starts the job that skips its backlog.
pub async fn unsubscribe(app: &App, operator: &Operator, id: &str, event_type: &str) -> Result<Job> {
    let audit = authorize(app, operator, Action::ManageEndpoints, id).await?;
    let (endpoint, event_type) = (id.to_owned(), event_type.to_owned());
    app.store
        .write(move |tx| async move {
            tx.lock_all_sessions().await?;
            if !tx.delete_subscription(&endpoint, &event_type).await? {
                return Err(Error::not_found(
                    "subscription_not_found",
                    "The endpoint does not subscribe to that event type.",
                ));
            }
            let terms =
                JobTerms { reason: format!("Unsubscribed from {event_type}"), rate_per_second: None, trial_size: None };
            tx.audit(audit.clone().saying(&terms.reason)).await?;
            let audit = NewAudit { action: Action::StartJob, ..audit };
            jobs::start_in(&tx, audit, JobAction::Skip, &Selection::Backlog { endpoint, event_type }, terms).await
        })
        .await
}

/// Gives one endpoint a harmless message, whatever it subscribes to.
pub async fn send_test_event(app: &App, operator: &Operator, id: &str) -> Result<MessageRef> {
    let audit = authorize(app, operator, Action::ManageEndpoints, id).await?.saying("Sent a test event");
    let sent = MessageRef { event_id: new_id(), message_id: new_id() };
    let event = Arc::new(NewEvent {
        id: sent.event_id.clone(),
        event_type_id: TEST_TYPE.into(),
        session_id: new_id(),
        publisher: operator.email.clone(),
        idempotency_key: None,
        traceparent: None,
        payload: r#"{"test": true}"#.into(),
        words: "true".into(),
    });
    let description = Some("Sent from the console, to check that an agent is connected.".into());
    let test_type = EventType {
        event_type_id: TEST_TYPE.into(),
        name: None,
        description,
        json_schema: "{}".into(),
        session_key_path: None,
    };
    let id = id.to_owned();
    app.store
        .write(move |tx| async move {
            tx.lock_session(&event.session_id).await?;
            catalog::insert_type(&tx, test_type).await?;
            tx.insert_event(&event).await?;
            tx.enqueue(&event, Some(&id), &sent.message_id).await?;
            tx.audit(audit).await?;
            Ok(sent)
        })
        .await
}
