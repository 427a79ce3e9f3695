//! The window and the concurrency ceiling that every browser passes, even on its way to the sign-in page.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use weir_edge::{Pass, Refusal};

use super::sign_in::signed_in;
use crate::http::Arrival;
use crate::limits::Limits;

/// The pass of a request that had no cookie to read first.
#[derive(Clone)]
pub(super) struct EarlyPass(pub Arc<Pass>);

pub async fn edge(
    State(limits): State<Arc<Limits>>,
    arrival: Arrival,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let _pass = match request.extensions_mut().remove() {
        Some(EarlyPass(pass)) => pass,
        None => Arc::new(limits.gate.admit(&arrival.client, signed_in(&request).map(|operator| &*operator.partition))?),
    };
    Ok(next.run(request).await)
}
