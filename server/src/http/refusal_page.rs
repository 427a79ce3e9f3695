//! A limiter's refusal as a browser gets it. It is put together from constants, since a flood may ask for it.

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;

use super::assets;
use super::extract::header_text;
use super::layers::security_headers::secure_page;

const BEFORE_VERSION: &str = "<!DOCTYPE html><html lang=\"en\"><meta charset=\"utf-8\"><title>Too many requests · Weir</title>\
    <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\"><link rel=\"stylesheet\" href=\"/static/weir.css?v=";
const BEFORE_SENTENCE: &str = "\"><body class=\"alone\"><main><div class=\"panel padded\"><h1>Wait a moment</h1><p>";
const END: &str = "</p><p>Nothing was done, and no account is locked by this. Then reload this page, which also sends again \
    what you typed. The limit may be shared by everyone at your address.</p></div></main></body></html>";

pub fn asks_for_html(request: &HeaderMap) -> bool {
    header_text(request, header::ACCEPT).is_some_and(|accepted| accepted.starts_with("text/html"))
}

/// `sentence` is the refusal's own, which holds nothing that a caller sent.
pub(super) fn put_in(response: &mut Response, sentence: &str) {
    *response.body_mut() = Body::from([BEFORE_VERSION, &assets::VERSION, BEFORE_SENTENCE, sentence, END].concat());
    let headers = response.headers_mut();
    headers.remove(header::CONTENT_LENGTH);
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
    secure_page(headers);
}
