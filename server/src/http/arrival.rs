//! What is known of every request.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use tokio::time::Instant;
use weir_edge::Client;

use super::Rule;
use super::extract::header_text;
use crate::error::{Error, Result};
use crate::logging::RequestId;

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub id: RequestId,
    pub at: Instant,
    /// Resolved once, so that limiters, logs and audits agree.
    pub client: Client,
    pub is_https: bool,
    pub rule: &'static Rule,
}

impl Arrival {
    /// For WebSockets, whose handshake is a GET and so passes the cross-site layer.
    pub fn is_same_origin(&self, public_url: Option<&str>, headers: &HeaderMap) -> bool {
        let Some(origin) = header_text(headers, header::ORIGIN) else { return false };
        let scheme = if self.is_https { "https" } else { "http" };
        let own = header_text(headers, header::HOST).map(|host| format!("{scheme}://{host}"));
        own.as_deref().into_iter().chain(public_url).any(|own| own.eq_ignore_ascii_case(origin))
    }
}

impl<S: Sync> FromRequestParts<S> for Arrival {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.get().copied().ok_or_else(|| Error::internal("a request has no arrival"))
    }
}
