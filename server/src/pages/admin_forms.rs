//! The Owner's forms.

use axum::response::Response;
use weir_app::{Posted, links as addresses};
use weir_model::{Credential, Issued, RetryPolicy};

use super::{Done, Reply, context, load, optional, required, retry, settle};
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::credentials::{self, KeyTerms};
use crate::identity::users::{self, UserChange};
use crate::identity::{Operator, links, second_factor};
use crate::limits::mcp_access::{self, McpAccessChange};
use crate::recovery::endpoints;
use crate::recovery::retention::{self, Purge};
use crate::web::extract::{Form, Path};

const USERS: &str = "/admin/users";
const AGENTS: &str = "/admin/agents";

async fn show_link(app: &App, operator: &Operator, user_id: &str) -> Result<Response> {
    let link = links::password_link(app, operator, user_id).await?;
    let page = load::users(app, &context(app, operator, Posted::default()), Some(&link)).await?;
    Ok(Reply::to(operator, USERS).page(page).await)
}

pub async fn invite(app: App, operator: Operator, Form(posted): Form) -> Result<Response> {
    match users::add(&app, &operator, posted.text("email"), required(&posted, "role")?, None).await {
        Ok(user) => show_link(&app, &operator, &user.id).await,
        Err(error) => retry(&app, &operator, posted, USERS, error).await,
    }
}

pub async fn change_user(
    app: App,
    operator: Operator,
    Path((id, what)): Path<(String, String)>,
    Form(posted): Form,
) -> Result<Response> {
    let change = |role, disabled| users::change(&app, &operator, &id, UserChange { role, disabled });
    let outcome = match &*what {
        "link" => return show_link(&app, &operator, &id).await,
        "role" => change(Some(required(&posted, "role")?), None).await,
        "disable" => change(None, Some(true)).await,
        "enable" => change(None, Some(false)).await,
        "unlock" => users::unlock(&app, &operator, &id).await,
        "reset-second-factor" => users::reset_second_factor(&app, &operator, &id).await,
        _ => Err(Error::not_found("not_found", "There is no such change. Use the buttons on the users page.")),
    };
    settle(&app, &operator, Posted::default(), USERS, outcome, Done::SAVED).await
}

/// The page that lists a key or token.
fn home_of(credential: &Credential) -> String {
    credential.endpoint_id.as_deref().map_or_else(|| USERS.into(), addresses::agent)
}

pub async fn revoke(app: App, operator: Operator, Path(id): Path<String>) -> Result<Response> {
    credentials::revoke(&app, &operator, &id).await.map(|revoked| Done::REVOKED.at(&home_of(&revoked)))
}

async fn show_key(app: &App, operator: &Operator, issued: Issued) -> Result<Response> {
    let endpoint = app.store.credential(&issued.id).await?.and_then(|key| key.endpoint_id).unwrap_or_default();
    let page = load::agent(app, &context(app, operator, Posted::default()), &endpoint, Some(&issued)).await?;
    Ok(Reply::to(operator, &addresses::agent(&endpoint)).page(page).await)
}

pub async fn connect_agent(app: App, operator: Operator, Form(posted): Form) -> Result<Response> {
    let subscriptions = posted.text("subscriptions").to_owned().into();
    match endpoints::connect_agent(&app, &operator, posted.text("id").trim(), subscriptions, KeyTerms::default()).await
    {
        Ok(issued) => show_key(&app, &operator, issued).await,
        Err(error) => retry(&app, &operator, posted, AGENTS, error).await,
    }
}

pub async fn rotate_key(app: App, operator: Operator, Path(id): Path<String>) -> Result<Response> {
    show_key(&app, &operator, credentials::rotate_key(&app, &operator, &id, None).await?).await
}

pub async fn set_key_terms(
    app: App,
    operator: Operator,
    Path(id): Path<String>,
    Form(posted): Form,
) -> Result<Response> {
    let event_types = Some(posted.text("eventTypes").to_owned().into());
    let terms = KeyTerms { event_types, expires_in_days: optional("days", posted.text("days"))? };
    credentials::set_key_terms(&app, &operator, &id, terms).await.map(|key| Done::SAVED.at(&home_of(&key)))
}

pub async fn send_test_event(app: App, operator: Operator, Path(id): Path<String>) -> Result<Response> {
    endpoints::send_test_event(&app, &operator, &id).await.map(|_| Done::SENT.at(&addresses::agent(&id)))
}

pub async fn set_retry_policy(
    app: App,
    operator: Operator,
    Path(id): Path<String>,
    Form(posted): Form,
) -> Result<Response> {
    let policy = RetryPolicy {
        max_attempts: required(&posted, "maxAttempts")?,
        backoff_seconds: required(&posted, "backoffSeconds")?,
        max_backoff_seconds: required(&posted, "maxBackoffSeconds")?,
    };
    let outcome = endpoints::set_retry_policy(&app, &operator, &id, policy).await;
    settle(&app, &operator, posted, &addresses::endpoint(&id), outcome, Done::SAVED).await
}

pub async fn subscribe(app: App, operator: Operator, Path(id): Path<String>, Form(posted): Form) -> Result<Response> {
    let outcome = endpoints::subscribe(&app, &operator, &id, posted.text("type").trim()).await;
    settle(&app, &operator, posted, &addresses::endpoint(&id), outcome, Done::SAVED).await
}

pub async fn unsubscribe(app: App, operator: Operator, Path(id): Path<String>, Form(posted): Form) -> Result<Response> {
    let outcome = endpoints::unsubscribe(&app, &operator, &id, posted.text("type")).await;
    settle(&app, &operator, Posted::default(), &addresses::endpoint(&id), outcome, Done::SAVED).await
}

pub async fn purge(app: App, operator: Operator, Form(posted): Form) -> Result<Response> {
    let (endpoint_id, older_than_days) =
        (optional("endpoint", posted.text("endpoint"))?, required(&posted, "olderThanDays")?);
    match retention::purge(&app, &operator, Purge { endpoint_id, older_than_days, preview: !posted.has("confirmed") })
        .await
    {
        Ok(preview) if !preview.deleted => {
            let page = load::agents(&app, &context(&app, &operator, posted), Some(preview.count)).await?;
            Ok(Reply::to(&operator, AGENTS).page(page).await)
        }
        outcome => settle(&app, &operator, posted, AGENTS, outcome, Done::PURGED).await,
    }
}

pub async fn require_second_factor(app: App, operator: Operator, Form(posted): Form) -> Result<Response> {
    second_factor::set_required(&app, &operator, posted.has("required"))
        .await
        .map(|()| Done::SAVED.at("/admin/security"))
}

pub async fn set_mcp_access(app: App, operator: Operator, Form(posted): Form) -> Result<Response> {
    let change = McpAccessChange {
        enabled: Some(posted.has("enabled")),
        allow_payloads: Some(posted.has("allowPayloads")),
        permit_limit: optional("permitLimit", posted.text("permitLimit"))?,
        mutation_permit_limit: optional("mutationPermitLimit", posted.text("mutationPermitLimit"))?,
    };
    settle(&app, &operator, posted, "/admin/mcp", mcp_access::change(&app, &operator, change).await, Done::SAVED).await
}
