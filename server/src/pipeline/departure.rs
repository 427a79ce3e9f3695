//! Sees every answer out.

use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::Response;

use crate::app::App;
use crate::error::{Error, Kind};
use crate::web::Arrival;
use crate::web::Web;
use crate::web::route::Rule;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(super) fn see_out(web: &Web, rule: &Rule, arrival: &Arrival, mut response: Response) -> Response {
    web.requests.count(rule, response.status().as_u16());
    // A refusal is a line of our own plain text, which no cache may keep (RFC 6585).
    if response.status() != StatusCode::TOO_MANY_REQUESTS {
        secure(response.headers_mut(), arrival.is_https);
    }
    if let Ok(id) = HeaderValue::from_str(arrival.id.as_str()) {
        response.headers_mut().insert(REQUEST_ID, id);
    }
    response
}

pub(super) fn log(app: &App, rule: &Rule, Arrival { client, at, .. }: &Arrival, response: &Response) {
    let (route, status) = (rule.path, response.status().as_u16());
    tracing::debug!(method = %rule.method, route, status, %client, elapsed = ?at.elapsed(), "answered");
    if let Some(Error { kind, code, cause: Some(cause), .. }) = response.extensions().get()
        && (*kind != Kind::Unavailable || app.pacer.is_due(code, 1))
    {
        tracing::error!(route, code, cause, "request failed");
    }
}

fn secure(headers: &mut HeaderMap, is_https: bool) {
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    if is_https {
        headers.insert(header::STRICT_TRANSPORT_SECURITY, HeaderValue::from_static("max-age=31536000"));
    }
    if headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
        headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONTENT_POLICY));
        headers.insert(header::X_FRAME_OPTIONS, HeaderValue::from_static("DENY"));
        // Not no-referrer, under which browsers send our own forms with `Origin: null`.
        headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    }
}
