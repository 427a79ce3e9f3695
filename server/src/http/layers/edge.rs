//! The window and the concurrency ceiling that every browser passes, even on its way to the sign-in page.
//!
//! A flood brings no cookie, so it is decided on before sessions and spans, which would double the cost of refusing it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::Response;
use tracing::Span;
use weir_edge::{Pass, Work};

use super::sign_in::signed_in;
use super::trace;
use crate::accounts::KnownBrowsers;
use crate::error::Result;
use crate::http::{Arrival, cookies, refusal_page};
use crate::limits::Limits;

/// The pass of a request that had no cookie to read first.
#[derive(Clone)]
struct EarlyPass(Arc<Pass>);

/// Returns the refusal, if there is one. `base` is Weir's sub-path.
pub fn edge_without_cookie(limits: &Limits, base: &str, request: &mut Request) -> Option<Response> {
    let arrival = request.extensions().get::<Arrival>().filter(|_| !request.headers().contains_key(header::COOKIE))?;
    // The span is only for the refusal's line in the log, and most refusals in a flood get none.
    let span = if limits.gate.is_flooded() { Span::none() } else { trace::span(request) };
    match span.in_scope(|| limits.admit_page(&arrival.client, None, false)) {
        Ok(pass) => {
            request.extensions_mut().insert(EarlyPass(Arc::new(pass)));
            None
        }
        Err(refusal) => Some(refusal_page::respond(refusal, request.headers(), base, limits)),
    }
}

/// Decides on a request that has a cookie, and holds the pass of either kind until the response is ready.
pub async fn edge(
    State(limits): State<Arc<Limits>>,
    State(browsers): State<Arc<KnownBrowsers>>,
    Arrival { client, .. }: Arrival,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let early = request.extensions_mut().remove::<EarlyPass>();
    let user = signed_in(&request).map(|operator| operator.partition.clone());
    let _pass = match (early, user) {
        (Some(EarlyPass(pass)), _) => pass,
        (None, Some(user)) => limits.admit_page(&client, Some(&user), false)?.into(),
        (None, None) => {
            let address = limits.address_key(&client);
            let vouchers = cookies::vouchers(request.headers());
            let is_vouched = limits.gate.overload.is_shedding() && {
                let _permit = limits.anonymous.lookups_by_address.acquire(address).await;
                Box::pin(browsers.vouch_for_a_page(&vouchers)).await
                    || limits.has_paid(vouchers.solution.as_deref(), Work::Render)
            };
            if !is_vouched {
                limits.anonymous.pages.wait_turn(address).await;
            }
            limits.admit_page(&client, None, is_vouched)?.into()
        }
    };
    Ok(next.run(request).await)
}
