use std::sync::Arc;

use axum::extract::State;
use leptos::view;
use weir_app::forms::{PageQuery, Period};
use weir_app::pages::messages::{MessageQuery, MessagesPage};
use weir_app::pages::session::{SessionPage, SessionQuery};
use weir_edge::Clock;
use weir_model::{MessageFilter, Timestamp};

use super::forms::Form;
use crate::error::Result;
use crate::http::{Page, PageLoader, Purpose};
use crate::recovery::{Health, Messages, Paging};
use crate::rights::{Authorized, to};

pub async fn list(
    State(messages): State<Arc<Messages>>,
    State(health): State<Arc<Health>>,
    State(clock): State<Clock>,
    by: Authorized<to::View>,
    purpose: Purpose,
    Form(query): Form<MessageQuery>,
    Form(period): Form<Period>,
    Form(at): Form<PageQuery>,
) -> Result<Page> {
    // Circuits spend no budget, so they must not repeat a search that costs one.
    if purpose == Purpose::Circuit && query.text.is_some() {
        return Ok(Page::new(|| ()));
    }
    let filter = MessageFilter {
        text: query.text.clone(),
        status: Some(query.statuses.clone()),
        endpoint_id: query.endpoint.clone(),
        event_type_id: query.event_type.clone().map(|event_type| vec![event_type]),
        session_id: Some(query.session.clone()).filter(|id| !id.is_empty()),
        enqueued_at_from: period.start(Timestamp(clock.unix_ms())),
        enqueued_at_to: period.end(),
        ..MessageFilter::default()
    };
    let found = messages.search(&by, filter.clone(), &Paging::after(at.page.clone())).await?;
    let length = messages.count(&by, &filter).await?;
    let endpoints = health.endpoint_ids(&by);
    let retention_days = messages.retention_days();
    Ok(Page::new(move || {
        view! { <MessagesPage query=&query period=&period found=&found at=&at length endpoints=&endpoints retention_days/> }
    }))
}

pub async fn session(
    State(messages): State<Arc<Messages>>,
    by: Authorized<to::View>,
    Form(SessionQuery { id }): Form<SessionQuery>,
    Form(at): Form<PageQuery>,
) -> Result<Page> {
    if id.is_empty() {
        return Err(PageLoader::no_such_page());
    }
    let in_session = MessageFilter { session_id: Some(id.clone()), ..MessageFilter::default() };
    let length = messages.count(&by, &in_session).await?;
    let found = messages.search(&by, in_session, &Paging::after(at.page.clone())).await?;
    let blockers = messages.blockers(&by, &id).await?;
    Ok(Page::new(move || view! { <SessionPage id=&id found=&found at=&at length blockers=&blockers/> }))
}
