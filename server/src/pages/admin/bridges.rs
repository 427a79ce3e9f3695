use std::sync::Arc;

use axum::extract::State;
use leptos::view;
use weir_app::pages::admin::bridges::BridgesPage;

use crate::error::Result;
use crate::http::Page;
use crate::recovery::Bridges;
use crate::rights::{Authorized, to};

pub async fn page(State(bridges): State<Arc<Bridges>>, by: Authorized<to::ViewAdministration>) -> Result<Page> {
    let bridges = bridges.list(&by).await?;
    Ok(Page::new(move || view! { <BridgesPage bridges=&bridges/> }))
}
