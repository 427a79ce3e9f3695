//! The embedded static files.

use std::sync::LazyLock;

use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

use super::extract::header_text;
use crate::secret;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 4] = [
    ("/static/weir.css", "text/css; charset=utf-8", include_str!("../../../static/weir.css")),
    ("/static/weir.js", SCRIPT, include_str!("../../../static/weir.js")),
    ("/static/idiomorph.js", SCRIPT, include_str!("../../../static/vendor/idiomorph.min.js")),
    ("/static/icon.svg", "image/svg+xml", include_str!("../../../static/icon.svg")),
];

pub static VERSION: LazyLock<String> =
    LazyLock::new(|| secret::hash(&FILES.map(|(.., text)| text).concat())[..12].to_owned());

pub async fn file(uri: Uri, headers: HeaderMap) -> Response {
    let is_versioned = uri.query().and_then(|query| query.strip_prefix("v=")) == Some(&VERSION);
    serve(uri.path(), is_versioned, &headers)
}

pub async fn favicon(headers: HeaderMap) -> Response {
    serve("/static/icon.svg", false, &headers)
}

fn serve(path: &str, is_versioned: bool, request: &HeaderMap) -> Response {
    let Some((_, media_type, text)) = FILES.into_iter().find(|(known, ..)| *known == path) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let tag = format!("\"{}\"", *VERSION);
    let is_held = header_text(request, header::IF_NONE_MATCH).is_some_and(|held| held.contains(&tag));
    let caching = if is_versioned { "public, max-age=31536000, immutable" } else { "no-cache" };
    let headers = [(header::ETAG, &*tag), (header::CACHE_CONTROL, caching), (header::CONTENT_TYPE, media_type)];
    if is_held { (StatusCode::NOT_MODIFIED, headers).into_response() } else { (headers, text).into_response() }
}
