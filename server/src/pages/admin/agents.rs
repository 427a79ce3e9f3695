use std::sync::Arc;

use axum::extract::State;
use leptos::view;
use weir_app::links;
use weir_app::pages::admin::agents::{AgentsPage, ConnectForm, PurgeForm, PurgePreview};
use weir_edge::Clock;
use weir_model::Timestamp;

use crate::accounts::Credentials;
use crate::error::Result;
use crate::pages::forms::{Done, Form, Outcome, Shown};
use crate::pages::{Page, Renderer};
use crate::recovery::{Endpoints, Health, Purge, Retention};
use crate::rights::{Authorized, to};

const HERE: &str = "/admin/agents";

pub async fn page(
    State(health): State<Arc<Health>>,
    State(credentials): State<Arc<Credentials>>,
    by: Authorized<to::ViewAdministration>,
    shown: Option<Shown>,
    renderer: Renderer,
) -> Result<Page> {
    let endpoints = health.overview(&by.viewing()).await?.endpoints;
    let keys = credentials.keys(&by).await?;
    let to_purge = if let Some(Shown::PurgePreview(preview)) = shown { Some(preview) } else { None };
    renderer.render(move || view! { <AgentsPage endpoints=&endpoints keys=&keys to_purge=to_purge.as_ref()/> }).await
}

pub async fn connect(
    State(endpoints): State<Arc<Endpoints>>,
    by: Authorized<to::ManageCredentials>,
    Form(form): Form<ConnectForm>,
) -> Result<Outcome> {
    let id = form.id.trim();
    let key = endpoints.create_agent(&by, id, form.subscriptions).await?;
    Ok(Outcome::at(links::agent(id)).showing(Shown::Credential(key)))
}

pub async fn purge(
    State(retention): State<Arc<Retention>>,
    State(clock): State<Clock>,
    by: Authorized<to::Purge>,
    Form(form): Form<PurgeForm>,
) -> Result<Outcome> {
    let PurgeForm { endpoint, older_than_days, is_confirmed, previewed_at } = form;
    let at = previewed_at.unwrap_or(Timestamp(clock.unix_ms()));
    let purge = Purge { endpoint_id: endpoint.clone(), older_than_days, preview: !is_confirmed };
    let count = retention.purge(&by, purge, Some(at)).await?.count;
    Ok(match is_confirmed {
        true => Outcome::at(HERE).saying(Done::Purged),
        false => Outcome::at(HERE).showing(Shown::PurgePreview(PurgePreview { endpoint, older_than_days, count, at })),
    })
}
