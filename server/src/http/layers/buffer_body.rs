//! Reads the body whole, within the route's limit and the memory that all bodies share.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use crate::error::Result;
use crate::limits::Limits;

#[derive(Clone)]
pub struct Buffering {
    pub max_body: usize,
    pub limits: Arc<Limits>,
}

pub async fn buffer_body(State(this): State<Buffering>, request: Request, next: Next) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let (bytes, _reservation) = this.limits.buffers.read(body, this.max_body).await?;
    Ok(next.run(Request::from_parts(parts, Body::from(bytes))).await)
}
