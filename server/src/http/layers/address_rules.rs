//! Turns away the networks that an Owner has blocked.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::http::Arrival;
use crate::limits::Limits;

/// It is a 403 even without a proxy: only the request's path tells a probe apart, and closing the connection would make
/// the client open another, which costs more.
pub fn refuse_blocked(limits: &Limits, request: &Request) -> Option<Response> {
    let arrival = request.extensions().get::<Arrival>().filter(|arrival| !arrival.rule.is_probe())?;
    limits.check_not_blocked(&arrival.client).err()?;
    Some((StatusCode::FORBIDDEN, "An Owner of this Weir has blocked your network (address-rule).").into_response())
}
