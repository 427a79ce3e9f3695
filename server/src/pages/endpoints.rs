use std::sync::Arc;

use axum::extract::State;
use leptos::view;
use weir_app::links;
use weir_app::pages::RangeQuery;
use weir_app::pages::endpoint::{EndpointPage, RetriesForm, SubscriptionForm};
use weir_app::pages::endpoints::EndpointsPage;
use weir_model::RetryPolicy;

use super::forms::{Done, Form, Outcome};
use crate::error::Result;
use crate::http::Page;
use crate::http::extract::Path;
use crate::recovery::{Endpoints, Health};
use crate::rights::{Authorized, to};

pub async fn list(State(health): State<Arc<Health>>, by: Authorized<to::View>) -> Result<Page> {
    let endpoints = health.overview(&by).await?.endpoints;
    Ok(Page::new(move || view! { <EndpointsPage endpoints=&endpoints/> }))
}

pub async fn page(
    State(health): State<Arc<Health>>,
    by: Authorized<to::View>,
    Path(id): Path<String>,
    Form(query): Form<RangeQuery>,
) -> Result<Page> {
    let range = query.range.unwrap_or_default();
    let endpoint = health.endpoint(&by, &id).await?;
    let activity = health.activity(&by, range, Some(&id)).await?;
    Ok(Page::new(move || view! { <EndpointPage health=&endpoint activity=&activity range/> }))
}

pub async fn pause(
    State(endpoints): State<Arc<Endpoints>>,
    by: Authorized<to::Pause>,
    Path(id): Path<String>,
) -> Result<Outcome> {
    endpoints.pause(&by, &id).await?;
    Ok(Outcome::at(links::endpoint(&id)))
}

pub async fn resume(
    State(endpoints): State<Arc<Endpoints>>,
    by: Authorized<to::Resume>,
    Path(id): Path<String>,
) -> Result<Outcome> {
    endpoints.resume(&by, &id).await?;
    Ok(Outcome::at(links::endpoint(&id)))
}

pub async fn set_retries(
    State(endpoints): State<Arc<Endpoints>>,
    by: Authorized<to::ManageEndpoints>,
    Path(id): Path<String>,
    Form(form): Form<RetriesForm>,
) -> Result<Outcome> {
    let policy = RetryPolicy {
        max_attempts: form.max_attempts,
        backoff_seconds: form.backoff_seconds,
        max_backoff_seconds: form.max_backoff_seconds,
    };
    endpoints.set_retry_policy(&by, &id, policy).await?;
    Ok(Outcome::at(links::endpoint(&id)).saying(Done::Saved))
}

pub async fn subscribe(
    State(endpoints): State<Arc<Endpoints>>,
    by: Authorized<to::ManageEndpoints>,
    Path(id): Path<String>,
    Form(form): Form<SubscriptionForm>,
) -> Result<Outcome> {
    endpoints.subscribe(&by, &id, form.event_type.trim()).await?;
    Ok(Outcome::at(links::endpoint(&id)).saying(Done::Saved))
}

pub async fn unsubscribe(
    State(endpoints): State<Arc<Endpoints>>,
    by: Authorized<to::ManageEndpoints>,
    Path(id): Path<String>,
    Form(form): Form<SubscriptionForm>,
) -> Result<Outcome> {
    endpoints.unsubscribe(&by, &id, &form.event_type).await?;
    Ok(Outcome::at(links::endpoint(&id)).saying(Done::Saved))
}
