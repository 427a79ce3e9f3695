//! Answers for when no handler gives one.

use std::any::Any;

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::error::{Error, Kind};

pub async fn not_found() -> Error {
    Error::not_found("not_found", "There is nothing at this address. Check its spelling.")
}

pub async fn wrong_method(allowed: String) -> impl IntoResponse {
    let error = Error::new(Kind::MethodNotAllowed, "method_not_allowed", format!("This address takes only {allowed}."));
    ([(header::ALLOW, allowed)], error)
}

/// Scanners ask for thousands of files, so those get a bare 404 that renders nothing and spends nothing.
pub async fn missing_file(request: Request, next: Next) -> Response {
    let name = request.uri().path().rsplit('/').next().unwrap_or_default();
    let has_extension = name.rsplit_once('.').is_some_and(|(_, extension)| !extension.is_empty());
    if has_extension { StatusCode::NOT_FOUND.into_response() } else { next.run(request).await }
}

pub fn panicked(_: Box<dyn Any + Send>) -> Response {
    Error::internal("a handler panicked").into_response()
}
