use std::sync::Arc;

use axum::extract::State;
use leptos::view;
use weir_app::pages::event_types::{EventTypePage, EventTypesPage};

use crate::error::Result;
use crate::http::Page;
use crate::http::extract::Path;
use crate::recovery::EventTypes;
use crate::rights::{Authorized, to};

pub async fn list(State(event_types): State<Arc<EventTypes>>, by: Authorized<to::View>) -> Result<Page> {
    let types = event_types.list(&by).await?;
    Ok(Page::new(move || view! { <EventTypesPage types=&types/> }))
}

pub async fn page(
    State(event_types): State<Arc<EventTypes>>,
    by: Authorized<to::View>,
    Path(id): Path<String>,
) -> Result<Page> {
    let detail = event_types.find(&by, &id).await?;
    Ok(Page::new(move || view! { <EventTypePage detail=&detail/> }))
}
