use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use crate::http::{Arrival, asks_for_html, refusal_page, sub_path};
use crate::limits::Limits;
use crate::settings::Settings;

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub async fn security_headers(
    State(settings): State<Arc<Settings>>,
    State(limits): State<Arc<Limits>>,
    arrival: Arrival,
    request: Request,
    next: Next,
) -> Response {
    let is_for_a_person = arrival.rule.is_page() && asks_for_html(request.headers());
    let mut response = next.run(request).await;
    let base = settings.server.base_path();
    // A refusal is a line of our own plain text, which no cache may keep (RFC 6585).
    if response.status() == StatusCode::TOO_MANY_REQUESTS {
        if is_for_a_person {
            let line = axum::body::to_bytes(std::mem::take(response.body_mut()), usize::MAX).await.unwrap_or_default();
            refusal_page::put_in(&mut response, &String::from_utf8_lossy(&line), base, &limits);
        }
        return response;
    }
    let headers = response.headers_mut();
    sub_path::put_on_redirect(base, headers);
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    if arrival.is_https {
        headers.insert(header::STRICT_TRANSPORT_SECURITY, HeaderValue::from_static("max-age=31536000"));
    }
    if headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
        secure_page(headers);
    }
    response
}

pub(in crate::http) fn secure_page(headers: &mut HeaderMap) {
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONTENT_POLICY));
    headers.insert(header::X_FRAME_OPTIONS, HeaderValue::from_static("DENY"));
    // Not no-referrer, under which browsers send our own forms with `Origin: null`.
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
}
