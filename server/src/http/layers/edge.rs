//! The window and the concurrency ceiling that every browser passes, even on its way to the sign-in page.
//!
//! A request without cookies has met them in the admission layer already, where refusing a flood costs least.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use weir_edge::{Pass, Work};

use super::sign_in::signed_in;
use crate::accounts::KnownBrowsers;
use crate::error::Result;
use crate::http::{Arrival, cookies};
use crate::limits::Limits;

/// The pass of a request that had no cookie to read first.
#[derive(Clone)]
pub(super) struct EarlyPass(pub Arc<Pass>);

/// Decides on a request that has a cookie, and holds the pass of either kind until the response is ready.
pub async fn edge(
    State(limits): State<Arc<Limits>>,
    State(browsers): State<Arc<KnownBrowsers>>,
    arrival: Arrival,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let client = arrival.client;
    let early = request.extensions_mut().remove::<EarlyPass>();
    let user = signed_in(&request).map(|operator| operator.partition.clone());
    let _pass = match (early, user) {
        (Some(EarlyPass(pass)), _) => pass,
        (None, Some(user)) => limits.admit_page(&client, Some(&user), arrival.is_trusted())?.into(),
        (None, None) => {
            let address = limits.address_key(&client);
            let vouchers = cookies::vouchers(request.headers());
            let is_vouched = limits.gate.overload.is_shedding() && {
                let _permit = limits.anonymous.lookups_by_address.acquire(address).await;
                Box::pin(browsers.vouch_for_a_page(&vouchers)).await
                    || limits.has_paid(vouchers.solution.as_deref(), Work::Render)
            };
            if is_vouched && !arrival.is_trusted() {
                limits.gate.admit_vouched(&client)?.into()
            } else {
                limits.anonymous.pages.wait_turn(address).await;
                limits.admit_page(&client, None, arrival.is_trusted())?.into()
            }
        }
    };
    Ok(next.run(request).await)
}
