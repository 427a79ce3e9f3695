use std::sync::Arc;

use axum::extract::State;
use leptos::view;
use weir_app::pages::flow::{FlowPage, FlowQuery};

use super::forms::Form;
use crate::error::Result;
use crate::http::Page;
use crate::recovery::Flows;
use crate::rights::{Authorized, to};

pub async fn page(
    State(flows): State<Arc<Flows>>,
    by: Authorized<to::View>,
    Form(query): Form<FlowQuery>,
) -> Result<Page> {
    let flow = flows.read(&by).await?;
    Ok(Page::new(move || view! { <FlowPage flow=&flow focus=query.endpoint.as_deref()/> }))
}
