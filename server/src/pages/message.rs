use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use leptos::view;
use weir_app::links;
use weir_app::pages::message::{ClassifyForm, EditPage, MessagePage, ReasonForm, ReportForm};
use weir_model::{HistoryKind, MessageRef};

use super::forms::{Done, Form, Outcome};
use crate::classify::Classifier;
use crate::error::Result;
use crate::http::extract::Path;
use crate::http::{Page, Purpose};
use crate::recovery::{Messages, Recovery, Report};
use crate::rights::{Authorized, to};
use crate::seen::Seen;

pub async fn page(
    State(messages): State<Arc<Messages>>,
    by: Authorized<to::View>,
    purpose: Purpose,
    Path(at): Path<MessageRef>,
) -> Result<Page> {
    // A payload changes only by an edit, so a circuit need not read it until there has been one.
    let mut detail = messages.detail(&by.viewing().without_payloads(), &at).await?;
    if purpose == Purpose::Browser || detail.history.iter().any(|entry| entry.kind == HistoryKind::Edited) {
        detail = messages.detail(&by, &at).await?;
    }
    let surroundings = messages.surroundings(&by, &detail.message).await?;
    Ok(Page::new(move || view! { <MessagePage detail=&detail surroundings/> }))
}

pub async fn difference(
    State(messages): State<Arc<Messages>>,
    by: Authorized<to::View>,
    Path(at): Path<MessageRef>,
) -> Result<Page> {
    let edit = messages.edit(&by, &at).await?;
    Ok(Page::new(move || view! { <EditPage edit=&edit/> }))
}

pub async fn download(
    State(messages): State<Arc<Messages>>,
    by: Authorized<to::View>,
    Path(at): Path<MessageRef>,
) -> Result<impl IntoResponse> {
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::CONTENT_DISPOSITION, "attachment; filename=payload.json"),
    ];
    Ok((headers, messages.payload(&by, &at).await?))
}

pub async fn resubmit(
    State(recovery): State<Arc<Recovery>>,
    by: Authorized<to::Resubmit>,
    Path(at): Path<MessageRef>,
    Form(form): Form<ReasonForm>,
) -> Result<Outcome> {
    recovery.resubmit(&by, &at, form.reason.as_deref()).await?;
    Ok(Outcome::at(links::message_at(&at)).saying(Done::Resubmitted))
}

pub async fn skip(
    State(recovery): State<Arc<Recovery>>,
    by: Authorized<to::Skip>,
    Path(at): Path<MessageRef>,
    Form(form): Form<ReasonForm>,
) -> Result<Outcome> {
    recovery.skip(&by, &at, form.reason.as_deref()).await?;
    Ok(Outcome::at(links::message_at(&at)).saying(Done::Skipped))
}

pub async fn report(
    State(recovery): State<Arc<Recovery>>,
    by: Authorized<to::Report>,
    Path(at): Path<MessageRef>,
    Form(form): Form<ReportForm>,
    seen: Seen<ReportForm>,
) -> Result<Outcome> {
    let report = Report { reported: !form.withdraws, ticket_id: form.ticket_id, reason: None };
    recovery.report(&by, &at, report, seen.map(|seen| seen.ticket_id)).await?;
    Ok(Outcome::at(links::message_at(&at)).saying(Done::Saved))
}

pub async fn classify(
    State(classifier): State<Arc<Classifier>>,
    by: Authorized<to::Classify>,
    Path(at): Path<MessageRef>,
    Form(form): Form<ClassifyForm>,
) -> Result<Outcome> {
    classifier.classify(&by, &at, form.force).await?;
    Ok(Outcome::at(links::message_at(&at)))
}
