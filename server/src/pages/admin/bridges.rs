use std::sync::Arc;

use axum::extract::State;
use leptos::view;
use weir_app::pages::admin::bridges::BridgesPage;

use crate::error::Result;
use crate::pages::{Page, Renderer};
use crate::recovery::Bridges;
use crate::rights::{Authorized, to};

pub async fn page(
    State(bridges): State<Arc<Bridges>>,
    by: Authorized<to::ViewAdministration>,
    renderer: Renderer,
) -> Result<Page> {
    let bridges = bridges.list(&by).await?;
    renderer.render(move || view! { <BridgesPage bridges=&bridges/> }).await
}
