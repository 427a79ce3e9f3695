use std::sync::Arc;

use axum::extract::State;
use leptos::view;
use weir_app::links;
use weir_app::pages::admin::agent::{AgentPage, KeyTermsForm};
use weir_model::Credential;

use crate::accounts::{Credentials, KeyTerms};
use crate::error::Result;
use crate::http::Page;
use crate::http::extract::Path;
use crate::pages::forms::{Done, Form, Outcome, Shown};
use crate::recovery::{Endpoints, Health};
use crate::rights::{Authorized, to};
use crate::settings::Settings;

pub async fn page(
    State(health): State<Arc<Health>>,
    State(credentials): State<Arc<Credentials>>,
    State(settings): State<Arc<Settings>>,
    by: Authorized<to::ViewAdministration>,
    Path(id): Path<String>,
    shown: Option<Shown>,
) -> Result<Page> {
    let health = health.endpoint(&by.viewing(), &id).await?;
    let mut keys = credentials.keys(&by).await?;
    keys.retain(|key| key.endpoint_id.as_ref() == Some(&id));
    let new_key = if let Some(Shown::Credential(key)) = shown { Some(key) } else { None };
    let base_url = settings.base_url();
    Ok(Page::new(move || view! { <AgentPage health=&health keys=&keys new_key=new_key.as_ref() base_url=&base_url/> }))
}

pub async fn send_test_event(
    State(endpoints): State<Arc<Endpoints>>,
    by: Authorized<to::ManageEndpoints>,
    Path(id): Path<String>,
) -> Result<Outcome> {
    endpoints.send_test_event(&by, &id).await?;
    Ok(Outcome::at(links::agent(&id)).saying(Done::TestSent))
}

pub async fn set_key_terms(
    State(credentials): State<Arc<Credentials>>,
    by: Authorized<to::ManageCredentials>,
    Path(id): Path<String>,
    Form(form): Form<KeyTermsForm>,
) -> Result<Outcome> {
    let terms = KeyTerms { event_types: Some(form.event_types), expires_in_days: form.expires_in_days };
    let key = credentials.set_key_terms(&by, &id, terms).await?;
    Ok(at_page_of(&key).saying(Done::Saved))
}

pub async fn rotate_key(
    State(credentials): State<Arc<Credentials>>,
    by: Authorized<to::ManageCredentials>,
    Path(id): Path<String>,
) -> Result<Outcome> {
    let rotated = credentials.rotate_key(&by, &id, None).await?;
    Ok(at_page_of(&rotated.old).showing(Shown::Credential(rotated.issued)))
}

pub async fn revoke_key(
    State(credentials): State<Arc<Credentials>>,
    by: Authorized<to::ManageCredentials>,
    Path(id): Path<String>,
) -> Result<Outcome> {
    let key = credentials.revoke(&by, &id).await?;
    Ok(at_page_of(&key).saying(Done::Revoked))
}

fn at_page_of(key: &Credential) -> Outcome {
    Outcome::at(key.endpoint_id.as_deref().map_or("/admin/agents".into(), links::agent))
}
