//! The window and the concurrency ceiling that every browser passes, even on its way to the sign-in page.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use weir_edge::{Pass, Refusal, Work};

use super::sign_in::signed_in;
use crate::accounts::KnownBrowsers;
use crate::http::{Arrival, cookies};
use crate::limits::Limits;

/// The pass of a request that had no cookie to read first.
#[derive(Clone)]
pub(super) struct EarlyPass(pub Arc<Pass>);

pub async fn edge(
    State(limits): State<Arc<Limits>>,
    State(browsers): State<Arc<KnownBrowsers>>,
    arrival: Arrival,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let user = signed_in(&request).map(|operator| operator.partition.clone());
    let _pass = match request.extensions_mut().remove() {
        Some(EarlyPass(pass)) => pass,
        None if user.is_none() && limits.gate.overload.is_shedding() => {
            let vouchers = cookies::vouchers(request.headers());
            let is_vouched = Box::pin(browsers.vouch_for_a_page(&vouchers)).await
                || limits.has_paid(vouchers.solution.as_deref(), Work::Render);
            Arc::new(if is_vouched {
                limits.gate.admit_vouched(&arrival.client)
            } else {
                limits.gate.admit(&arrival.client, None)
            }?)
        }
        None => Arc::new(limits.gate.admit(&arrival.client, user.as_deref())?),
    };
    Ok(next.run(request).await)
}
