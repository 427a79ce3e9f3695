use std::sync::Arc;

use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::{Message, MessageDetail, MessageFilter, MessagePage, MessageRef};

use super::search::Search;
use crate::error::Result;
use crate::http::extract::{Json, Path};
use crate::queue::JsonText;
use crate::recovery::{Messages, Recovery, Report};
use crate::rights::{Authorized, to};
use crate::seen::Seen;

pub async fn search(
    State(messages): State<Arc<Messages>>,
    by: Authorized<to::View>,
    Json(search): Json<Search<MessageFilter>>,
) -> Result<Json<MessagePage>> {
    let paging = search.paging();
    messages.search(&by, search.filter.unwrap_or_default(), &paging).await.map(Json)
}

pub async fn detail(
    State(messages): State<Arc<Messages>>,
    by: Authorized<to::View>,
    Path(at): Path<MessageRef>,
) -> Result<Json<MessageDetail>> {
    messages.detail(&by, &at).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
pub struct Reason {
    reason: Option<String>,
}

pub async fn resubmit(
    State(recovery): State<Arc<Recovery>>,
    by: Authorized<to::Resubmit>,
    Path(at): Path<MessageRef>,
    Json(body): Json<Reason>,
) -> Result<Json<Message>> {
    recovery.resubmit(&by, &at, body.reason.as_deref()).await.map(Json)
}

pub async fn skip(
    State(recovery): State<Arc<Recovery>>,
    by: Authorized<to::Skip>,
    Path(at): Path<MessageRef>,
    Json(body): Json<Reason>,
) -> Result<Json<Message>> {
    recovery.skip(&by, &at, body.reason.as_deref()).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    event_content: JsonText,
    reason: Option<String>,
}

pub async fn change(
    State(recovery): State<Arc<Recovery>>,
    by: Authorized<to::ResubmitWithChanges>,
    Path(at): Path<MessageRef>,
    Json(body): Json<Change>,
) -> Result<Json<Message>> {
    recovery.edit(&by, &at, body.event_content.0, body.reason.as_deref()).await.map(Json)
}

pub async fn report(
    State(recovery): State<Arc<Recovery>>,
    by: Authorized<to::Report>,
    Path(at): Path<MessageRef>,
    Json(report): Json<Report>,
) -> Result<Json<Message>> {
    recovery.report(&by, &at, report, Seen::Anything).await.map(Json)
}
