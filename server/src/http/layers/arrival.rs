//! Works out who the client is, once, for limiters, logs and audits alike.

use std::net::{IpAddr, Ipv4Addr};

use axum::extract::Request;
use axum::http::{HeaderValue, header};
use tokio::time::Instant;
use weir_edge::Peer;

use super::request_id;
use crate::http::{Arrival, Rule};
use crate::limits::Limits;
use crate::settings::Settings;

/// Leaves an [`Arrival`] in the request.
pub fn note_arrival(rule: &'static Rule, settings: &Settings, limits: &Limits, mut request: Request) -> Request {
    let peer = request.extensions().get::<Peer>().map(|peer| peer.0.ip());
    let headers = request.headers_mut();
    let client = settings.limits.trust.resolve(peer, headers);
    if !client.via_trusted_proxy && headers.keys().any(|name| name.as_str().starts_with("x-forwarded-")) {
        limits.note_untrusted_forwarding();
    }
    // The checks of `Origin` compare it with `Host`, which a proxy may have replaced with its own.
    if let Some(Ok(host)) = client.forwarded(headers, "x-forwarded-host").map(HeaderValue::from_str) {
        headers.insert(header::HOST, host);
    }
    request_id::remove_unless_trusted(&client, headers);
    let is_https = settings.server.is_https()
        || client.forwarded(headers, "x-forwarded-proto").is_some_and(|it| it.eq_ignore_ascii_case("https"));
    let peer = peer.unwrap_or(IpAddr::V4(Ipv4Addr::UNSPECIFIED));
    request.extensions_mut().insert(Arrival { at: Instant::now(), client, peer, is_https, rule });
    request
}
