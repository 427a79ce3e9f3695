//! What is known of every request.

use std::net::IpAddr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use tokio::time::Instant;
use weir_edge::Client;

use super::Rule;
use super::extract::header_text;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub at: Instant,
    /// Resolved once, so that limiters, logs and audits agree.
    pub client: Client,
    /// The socket's other end, which may be a proxy.
    pub peer: IpAddr,
    pub is_https: bool,
    pub rule: &'static Rule,
}

impl Arrival {
    /// For WebSockets, whose handshake is a GET and so passes the cross-site layer.
    pub fn is_same_origin(&self, public_origin: Option<&str>, headers: &HeaderMap) -> bool {
        let Some(origin) = header_text(headers, header::ORIGIN) else { return false };
        let own = self.origin_as_forwarded(headers);
        own.as_deref().into_iter().chain(public_origin).any(|own| own.eq_ignore_ascii_case(origin))
    }

    /// The origin that the request seems to have been sent to. A proxy may have changed it.
    pub fn origin_as_forwarded(&self, headers: &HeaderMap) -> Option<String> {
        let scheme = if self.is_https { "https" } else { "http" };
        header_text(headers, header::HOST).map(|host| format!("{scheme}://{host}"))
    }
}

impl<S: Sync> FromRequestParts<S> for Arrival {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.get().copied().ok_or_else(|| Error::internal("a request has no arrival"))
    }
}
