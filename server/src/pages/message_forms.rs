//! The forms on a message's page.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use weir_app::pages::message_edit;
use weir_app::{Posted, links};
use weir_model::MessageRef;

use super::{Done, Reply, context, settle};
use crate::app::App;
use crate::classify;
use crate::error::Result;
use crate::identity::Operator;
use crate::recovery::{recover, search};
use crate::web::extract::{Form, Path};

fn address(at: &MessageRef) -> String {
    links::message(&at.event_id, &at.message_id)
}

pub async fn download(app: App, Path(at): Path<MessageRef>) -> Result<Response> {
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::CONTENT_DISPOSITION, "attachment; filename=payload.json"),
    ];
    Ok((headers, search::payload(&app, &at).await?).into_response())
}

pub async fn resubmit(
    app: App,
    operator: Operator,
    Path(at): Path<MessageRef>,
    Form(posted): Form,
) -> Result<Response> {
    let outcome = recover::resubmit(&app, &operator, at.clone(), Some(posted.text("reason"))).await;
    settle(&app, &operator, posted, &address(&at), outcome, Done::RESUBMITTED).await
}

pub async fn skip(app: App, operator: Operator, Path(at): Path<MessageRef>, Form(posted): Form) -> Result<Response> {
    let outcome = recover::skip(&app, &operator, at.clone(), Some(posted.text("reason"))).await;
    settle(&app, &operator, posted, &address(&at), outcome, Done::SKIPPED).await
}

pub async fn report(app: App, operator: Operator, Path(at): Path<MessageRef>, Form(posted): Form) -> Result<Response> {
    let outcome =
        recover::report(&app, &operator, at.clone(), !posted.has("withdraw"), Some(posted.text("ticketId")), None)
            .await;
    settle(&app, &operator, posted, &address(&at), outcome, Done::SAVED).await
}

pub async fn classify(
    app: App,
    operator: Operator,
    Path(at): Path<MessageRef>,
    Form(posted): Form,
) -> Result<Response> {
    let outcome = classify::classify(&app, &operator, at.clone(), posted.has("force")).await;
    settle(&app, &operator, posted, &address(&at), outcome, Done::QUIETLY).await
}

pub async fn editor(app: App, operator: Operator, Path(at): Path<MessageRef>) -> Result<Response> {
    let detail = search::detail(&app, &at, true).await?;
    let page = message_edit::page(&context(&app, &operator, Posted::default()), &detail, &at.message_id, false);
    Ok(Reply::to(&operator, &address(&at)).page(page).await)
}

pub async fn edit(app: App, operator: Operator, Path(at): Path<MessageRef>, Form(posted): Form) -> Result<Response> {
    // Browsers send a textarea's line ends as CRLF, whatever they were.
    let content = posted.text("eventContent").replace("\r\n", "\n");
    let checked = if posted.has("review") {
        recover::check_edit(&app, &at, content).await.map(drop)
    } else {
        match recover::edit(&app, &operator, at.clone(), content, Some(posted.text("reason"))).await {
            Ok(_) => return Ok(Done::RESUBMITTED.at(&address(&at))),
            Err(error) => Err(error),
        }
    };
    let detail = search::detail(&app, &at, true).await?;
    let page = message_edit::page(&context(&app, &operator, posted), &detail, &at.message_id, checked.is_ok());
    // Whatever went wrong, the text comes back.
    let reply = checked.err().into_iter().fold(Reply::to(&operator, &address(&at)), Reply::failing);
    Ok(reply.page(page).await)
}
