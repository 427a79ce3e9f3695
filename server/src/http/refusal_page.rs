//! A limiter's refusal as a browser gets it. It is put together from constants, since a flood may ask for it.

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;

use super::assets;
use super::extract::header_text;
use super::security_headers::secure_page;
use crate::limits::Limits;

const HEAD: &str = "<!DOCTYPE html><html lang=\"en\"><meta charset=\"utf-8\"><title>Too many requests · Weir</title>\
    <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\"><link rel=\"stylesheet\" href=\"";
const BEFORE_SENTENCE: &str = "\"><body class=\"alone\"><main><div class=\"panel padded\"><h1>Wait a moment</h1><p>";
const ADVICE: &str = "Nothing was done, and no account is locked by this. Then reload this page, which also sends again \
    what you typed. The limit may be shared by everyone at your address.</p>";
const END: &str = "</div></main></body></html>";

pub fn asks_for_html(request: &HeaderMap) -> bool {
    header_text(request, header::ACCEPT).is_some_and(|accepted| accepted.starts_with("text/html"))
}

/// `sentence` is the refusal's own, which holds nothing that a caller sent.
pub(super) fn put_in(response: &mut Response, sentence: &str, base: &str, limits: &Limits) {
    let version: &str = &assets::VERSION;
    let mut html = [HEAD, base, "/static/weir.css?v=", version, BEFORE_SENTENCE, sentence, "</p>"].concat();
    // No work shortens the wait for a window.
    match limits.challenge().filter(|_| !response.headers().contains_key(header::RETRY_AFTER)) {
        Some(challenge) => html.extend([
            "<p role=\"status\" data-challenge=\"",
            &challenge,
            "\">",
            ADVICE,
            "<script src=\"",
            base,
            "/static/work.js?v=",
            version,
            "\"></script>",
        ]),
        None => html.extend(["<p>", ADVICE]),
    }
    *response.body_mut() = Body::from(html + END);
    let headers = response.headers_mut();
    headers.remove(header::CONTENT_LENGTH);
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
    secure_page(headers);
}
