use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{
    Credential, Endpoint, Issued, Job, LimitsReport, McpAccess, MessageRef, Names, RetryPolicy, Role, SecurityReport,
    User,
};

use super::{Accepted, Done};
use crate::app::App;
use crate::error::Result;
use crate::identity::credentials::{self, KeyTerms, TokenTerms};
use crate::identity::users::{self, UserChange};
use crate::identity::{Operator, links, second_factor};
use crate::limits::mcp_access::{self, McpAccessChange};
use crate::limits::report;
use crate::recovery::endpoints;
use crate::recovery::retention::{self, Purge, Purged};
use crate::web::extract::{Json, Path};

pub async fn limits(app: App) -> Result<Json<LimitsReport>> {
    Ok(Json(report::limits(&app)))
}

pub async fn security(app: App) -> Result<Json<SecurityReport>> {
    report::security(&app).await.map(Json)
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Requirement {
    required: bool,
}

pub async fn require_factor(app: App, operator: Operator, Json(body): Json<Requirement>) -> Result<Json<Requirement>> {
    second_factor::set_required(&app, &operator, body.required).await.map(|()| Json(body))
}

pub async fn mcp_access(app: App) -> Result<Json<McpAccess>> {
    Ok(Json(mcp_access::current(&app)))
}

pub async fn set_mcp_access(
    app: App,
    operator: Operator,
    Json(change): Json<McpAccessChange>,
) -> Result<Json<McpAccess>> {
    mcp_access::change(&app, &operator, change).await.map(Json)
}

#[derive(Serialize, JsonSchema)]
pub struct Users {
    users: Vec<User>,
}

pub async fn users(app: App) -> Result<Json<Users>> {
    Ok(Json(Users { users: users::list(&app).await? }))
}

#[derive(Deserialize, JsonSchema)]
pub struct Invite {
    email: String,
    role: Role,
}

#[derive(Serialize, JsonSchema)]
pub struct PasswordLink {
    user: User,
    /// It works once, for 24 hours.
    link: String,
}

pub async fn invite(app: App, operator: Operator, Json(body): Json<Invite>) -> Result<Json<PasswordLink>> {
    let user = users::add(&app, &operator, &body.email, body.role, None).await?;
    password_link(app, operator, Path(user.id)).await
}

pub async fn password_link(app: App, operator: Operator, Path(id): Path<String>) -> Result<Json<PasswordLink>> {
    let link = links::password_link(&app, &operator, &id).await?;
    Ok(Json(PasswordLink { user: users::find(&app.store, &id).await?.user, link }))
}

pub async fn change_user(
    app: App,
    operator: Operator,
    Path(id): Path<String>,
    Json(change): Json<UserChange>,
) -> Result<Json<User>> {
    users::change(&app, &operator, &id, change).await.map(Json)
}

pub async fn unlock(app: App, operator: Operator, Path(id): Path<String>) -> Result<Json<User>> {
    users::unlock(&app, &operator, &id).await.map(Json)
}

pub async fn reset_second_factor(app: App, operator: Operator, Path(id): Path<String>) -> Result<Json<User>> {
    users::reset_second_factor(&app, &operator, &id).await.map(Json)
}

#[derive(Serialize, JsonSchema)]
pub struct Tokens {
    tokens: Vec<Credential>,
}

pub async fn tokens(app: App) -> Result<Json<Tokens>> {
    Ok(Json(Tokens { tokens: credentials::list(&app, credentials::is_token).await? }))
}

pub async fn create_token(
    app: App,
    operator: Operator,
    Path(id): Path<String>,
    Json(terms): Json<TokenTerms>,
) -> Result<Json<Issued>> {
    credentials::create_token(&app, &operator, &id, terms).await.map(Json)
}

#[derive(Serialize, JsonSchema)]
pub struct Keys {
    keys: Vec<Credential>,
}

pub async fn keys(app: App) -> Result<Json<Keys>> {
    Ok(Json(Keys { keys: credentials::list(&app, credentials::is_key).await? }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewKey {
    endpoint_id: String,
    /// Event types to subscribe the endpoint to.
    subscriptions: Option<Names>,
    /// Event types to limit the key to.
    event_types: Option<Names>,
    #[schemars(range(min = 1, max = 3650))]
    expires_in_days: Option<i64>,
}

pub async fn create_key(app: App, operator: Operator, Json(body): Json<NewKey>) -> Result<Json<Issued>> {
    let NewKey { endpoint_id, subscriptions, event_types, expires_in_days } = body;
    let terms = KeyTerms { event_types, expires_in_days };
    endpoints::connect_agent(&app, &operator, &endpoint_id, subscriptions.unwrap_or_default(), terms).await.map(Json)
}

pub async fn set_key_terms(
    app: App,
    operator: Operator,
    Path(id): Path<String>,
    Json(terms): Json<KeyTerms>,
) -> Result<Json<Credential>> {
    credentials::set_key_terms(&app, &operator, &id, terms).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rotation {
    /// How long the old key goes on working: 24 by default.
    #[schemars(range(min = 0, max = 720))]
    overlap_hours: Option<i64>,
}

pub async fn rotate_key(
    app: App,
    operator: Operator,
    Path(id): Path<String>,
    Json(body): Json<Rotation>,
) -> Result<Json<Issued>> {
    credentials::rotate_key(&app, &operator, &id, body.overlap_hours).await.map(Json)
}

pub async fn revoke(app: App, operator: Operator, Path(id): Path<String>) -> Result<Json<Done>> {
    credentials::revoke(&app, &operator, &id).await.map(|_| Json(Done {}))
}

pub async fn set_retry_policy(
    app: App,
    operator: Operator,
    Path(id): Path<String>,
    Json(policy): Json<RetryPolicy>,
) -> Result<Json<Endpoint>> {
    endpoints::set_retry_policy(&app, &operator, &id, policy).await.map(Json)
}

pub async fn send_test_event(app: App, operator: Operator, Path(id): Path<String>) -> Result<Json<MessageRef>> {
    endpoints::send_test_event(&app, &operator, &id).await.map(Json)
}

pub async fn subscribe(
    app: App,
    operator: Operator,
    Path((id, event_type)): Path<(String, String)>,
) -> Result<Json<Done>> {
    endpoints::subscribe(&app, &operator, &id, &event_type).await.map(|()| Json(Done {}))
}

pub async fn unsubscribe(
    app: App,
    operator: Operator,
    Path((id, event_type)): Path<(String, String)>,
) -> Result<Accepted<Job>> {
    endpoints::unsubscribe(&app, &operator, &id, &event_type).await.map(Accepted)
}

pub async fn purge(app: App, operator: Operator, Json(purge): Json<Purge>) -> Result<Json<Purged>> {
    retention::purge(&app, &operator, purge).await.map(Json)
}
