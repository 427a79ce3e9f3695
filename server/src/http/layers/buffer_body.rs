//! Reads the body whole, within the route's limit and the memory that all bodies share.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use crate::error::Result;
use crate::http::Arrival;
use crate::limits::Limits;

pub async fn buffer_body(
    State(limits): State<Arc<Limits>>,
    arrival: Arrival,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let (bytes, _reservation) = limits.buffers.read(body, arrival.rule.max_body).await?;
    Ok(next.run(Request::from_parts(parts, Body::from(bytes))).await)
}

/// For a public route that no concurrency ceiling stands in front of.
pub async fn buffer_anonymous_body(
    State(limits): State<Arc<Limits>>,
    arrival: Arrival,
    request: Request,
    next: Next,
) -> Result<Response> {
    let anonymous = &limits.anonymous;
    let address = limits.address_key(&arrival.client);
    let _permit = anonymous.bodies_by_address.acquire(address).await;
    let (parts, body) = request.into_parts();
    let (bytes, _reservation) = anonymous.buffers.read(body, arrival.rule.max_body).await?;
    // It takes another turn, since a client can make thousands of bodies end at the same moment.
    anonymous.api.wait_turn(address).await;
    Ok(next.run(Request::from_parts(parts, Body::from(bytes))).await)
}
