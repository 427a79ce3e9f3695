use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::{
    AuditFilter, AuditPage, Endpoint, Message, MessageDetail, MessageFilter, MessagePage, MessageRef, Overview,
};

use crate::app::App;
use crate::error::Result;
use crate::identity::Operator;
use crate::queue::JsonText;
use crate::recovery::{Paging, endpoints, overview, recover, search};
use crate::web::extract::{Json, Path};

pub async fn overview(app: App) -> Result<Json<Overview>> {
    overview::overview(&app).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "{F}Search")]
pub struct Search<F> {
    filter: Option<F>,
    continuation_token: Option<String>,
    /// 50 by default, and 200 at most.
    #[schemars(range(min = 1))]
    max_item_count: Option<i64>,
}

impl<F: Default> Search<F> {
    fn split(self) -> (F, Paging) {
        let Self { filter, continuation_token, max_item_count } = self;
        (filter.unwrap_or_default(), Paging { continuation_token, max_item_count })
    }
}

pub async fn search(app: App, Json(body): Json<Search<MessageFilter>>) -> Result<Json<MessagePage>> {
    let (filter, paging) = body.split();
    search::messages(&app, filter, &paging).await.map(Json)
}

pub async fn search_audits(app: App, Json(body): Json<Search<AuditFilter>>) -> Result<Json<AuditPage>> {
    let (filter, paging) = body.split();
    search::audits(&app, filter, &paging).await.map(Json)
}

pub async fn detail(app: App, Path(at): Path<MessageRef>) -> Result<Json<MessageDetail>> {
    search::detail(&app, &at, true).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
pub struct Reason {
    reason: Option<String>,
}

pub async fn resubmit(
    app: App,
    operator: Operator,
    Path(at): Path<MessageRef>,
    Json(body): Json<Reason>,
) -> Result<Json<Message>> {
    recover::resubmit(&app, &operator, at, body.reason.as_deref()).await.map(Json)
}

pub async fn skip(
    app: App,
    operator: Operator,
    Path(at): Path<MessageRef>,
    Json(body): Json<Reason>,
) -> Result<Json<Message>> {
    recover::skip(&app, &operator, at, body.reason.as_deref()).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    event_content: JsonText,
    reason: Option<String>,
}

pub async fn change(
    app: App,
    operator: Operator,
    Path(at): Path<MessageRef>,
    Json(body): Json<Change>,
) -> Result<Json<Message>> {
    recover::edit(&app, &operator, at, body.event_content.0, body.reason.as_deref()).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    reported: bool,
    ticket_id: Option<String>,
    reason: Option<String>,
}

pub async fn report(
    app: App,
    operator: Operator,
    Path(at): Path<MessageRef>,
    Json(body): Json<Report>,
) -> Result<Json<Message>> {
    recover::report(&app, &operator, at, body.reported, body.ticket_id.as_deref(), body.reason.as_deref())
        .await
        .map(Json)
}

pub async fn pause(app: App, operator: Operator, Path(id): Path<String>) -> Result<Json<Endpoint>> {
    endpoints::set_paused(&app, &operator, &id, true).await.map(Json)
}

pub async fn resume(app: App, operator: Operator, Path(id): Path<String>) -> Result<Json<Endpoint>> {
    endpoints::set_paused(&app, &operator, &id, false).await.map(Json)
}
