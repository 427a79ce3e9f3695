//! Server-sent events: each endpoint's counts at the start, and again whenever they change.

use std::convert::Infallible;

use axum::extract::State;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use weir_model::Role;

use super::views::{Sent, Subject};
use crate::error::Result;
use crate::identity::Operator;
use crate::web::Web;

pub async fn grid_events(State(web): State<Web>, operator: Operator) -> Result<Response> {
    let app = web.app.clone();
    let permit = app.limits.hub_streams.acquire(&operator.partition).await?;
    let snapshots = web.views.watch(&app, "hub", Role::Reader, Subject::Endpoints);
    let events = stream::unfold((snapshots, Sent::default(), permit), |(mut snapshots, mut sent, permit)| async move {
        snapshots.changed().await.ok()?;
        let pieces = snapshots.borrow_and_update().clone().and_then(Result::ok).unwrap_or_default();
        let events: Vec<Event> = sent.news(&pieces).into_iter().map(|json| Event::default().data(json)).collect();
        Some((stream::iter(events), (snapshots, sent, permit)))
    });
    let ended = async move {
        let revoked = super::revoked(&app, &operator, app.store.signals().directory.subscribe());
        app.shutdown.run_until_cancelled(revoked).await;
    };
    let events = events.flatten().map(Ok::<_, Infallible>).take_until(ended);
    // nginx would otherwise hold the events back until its buffer fills.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response())
}
