//! Says who the client is, and sees every answer out.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use tokio::time::Instant;
use tracing::Instrument;
use weir_edge::{Client, Peer};

use super::security_headers;
use crate::app::App;
use crate::error::{Error, Kind};
use crate::web::Guard;

/// What is known of every request.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub id: u64,
    pub at: Instant,
    pub client: Client,
    pub is_https: bool,
}

impl Arrival {
    pub fn request_id(&self) -> String {
        hex::encode(self.id.to_be_bytes())
    }
}

pub async fn front(State(guard): State<Arc<Guard>>, mut request: Request, next: Next) -> Response {
    let (app, rule) = (&guard.web.app, &guard.rule);
    let arrival = arrive(app, &mut request);
    request.extensions_mut().insert(arrival);
    let request_id = arrival.request_id();
    // At the error level, so that every line that is logged at all carries the id.
    let span = tracing::error_span!("request", request_id = %request_id);
    let mut response = next.run(request).instrument(span.clone()).await;

    let status = response.status().as_u16();
    span.in_scope(|| {
        tracing::debug!(method = %rule.method, route = rule.path, status, client = %arrival.client, elapsed = ?arrival.at.elapsed(), "answered");
        if let Some(Error { kind, code, cause: Some(cause), .. }) = response.extensions().get()
            && (*kind != Kind::Unavailable || app.pacer.is_due(code, 1))
        {
            tracing::error!(route = rule.path, code, cause, "request failed");
        }
    });
    guard.web.requests.count(rule, status);
    security_headers::add(response.headers_mut(), arrival.is_https);
    if let Ok(request_id) = HeaderValue::try_from(request_id) {
        response.headers_mut().insert("x-request-id", request_id);
    }
    response
}

fn arrive(app: &App, request: &mut Request) -> Arrival {
    let peer = request.extensions().get::<Peer>().map(|peer| peer.0.ip());
    let headers = request.headers_mut();
    let client = app.settings.limits.trust.resolve(peer, headers);
    if !client.via_trusted_proxy && headers.keys().any(|name| name.as_str().starts_with("x-forwarded-")) {
        app.limits.note_untrusted_forwarding();
    }
    // The checks of `Origin` compare it with `Host`, which a proxy may have replaced with its own.
    if let Some(host) = client.forwarded(headers, "x-forwarded-host").and_then(|host| HeaderValue::from_str(host).ok())
    {
        headers.insert(header::HOST, host);
    }
    let is_https = app.settings.is_https()
        || client.forwarded(headers, "x-forwarded-proto").is_some_and(|it| it.eq_ignore_ascii_case("https"));
    Arrival { id: fastrand::u64(..), at: Instant::now(), client, is_https }
}
