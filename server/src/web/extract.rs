//! Extractors whose refusals are our own errors, and name the fix.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_app::Posted;

use super::Web;
use crate::app::App;
use crate::error::{Error, Kind, Result};
use crate::identity::{Agent, Caller, Operator};
use crate::queue::payload;
use crate::text::cut;

/// A JSON body. An absent one counts as `{}`.
pub struct Json<T>(pub T);
pub struct Query<T>(pub T);
pub struct Path<T>(pub T);
/// The fields of a form, after those of the query.
pub struct Form(pub Posted);

pub fn header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers
        .get(name)
        .and_then(|value| str::from_utf8(value.as_bytes()).ok())
        .map(str::trim)
        .filter(|value| !value.is_empty())
}

/// In lower case, without parameters.
pub fn media_type(headers: &HeaderMap) -> String {
    header_text(headers, header::CONTENT_TYPE)
        .and_then(|value| value.split(';').next())
        .unwrap_or_default()
        .trim()
        .to_lowercase()
}

pub fn is_json(media_type: &str) -> bool {
    media_type == "application/json" || media_type.ends_with("+json")
}

pub fn wrong_media_type(wanted: &str) -> Error {
    Error::new(Kind::UnsupportedMedia, "unsupported_media_type", format!("Send the body with Content-Type: {wanted}."))
}

/// The pipeline has buffered the body already, within the route's limit.
pub async fn body(request: Request) -> Result<Bytes> {
    axum::body::to_bytes(request.into_body(), usize::MAX).await.map_err(Error::internal)
}

pub fn utf8(body: &[u8]) -> Result<&str> {
    let text = str::from_utf8(body)
        .map_err(|error| Error::invalid("invalid_json", format!("The body must be JSON in UTF-8: {error}.")))?;
    Ok(text.trim_start_matches('\u{feff}'))
}

pub fn parse_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    // A payload may sit three levels down, in a batch of events.
    if payload::is_deeper_than(text, payload::MAX_DEPTH + 3) {
        return Err(Error::invalid(
            "nested_too_deep",
            format!("The body is nested more than {} levels deep. Flatten it.", payload::MAX_DEPTH),
        ));
    }
    serde_json::from_str(text).map_err(|error| {
        if !error.is_data() {
            return Error::invalid("invalid_json", format!("The body is not valid JSON: {error}."));
        }
        // Only now, since tracking the path slows every parse.
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text));
        let path = tracked.err().map(|tracked| tracked.path().to_string()).filter(|path| path != ".");
        let place = path.map_or("The body".into(), |path| format!("The field {}", cut(&path, 100)));
        Error::invalid(
            "invalid_request",
            format!("{place} is not as expected: {}.", crate::text::cut_middle(&error.to_string(), 400)),
        )
    })
}

pub fn parse_query<T: DeserializeOwned>(query: &str) -> Result<T> {
    serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(query.as_bytes())).map_err(|error| {
        Error::invalid(
            "invalid_parameter",
            format!("The parameter {} is not as expected: {}.", error.path(), cut(&error.inner().to_string(), 200)),
        )
    })
}

impl<T: DeserializeOwned> FromRequest<Web> for Json<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &Web) -> Result<Self> {
        let is_json = is_json(&media_type(request.headers()));
        let body = body(request).await?;
        if !body.is_empty() && !is_json {
            return Err(wrong_media_type("application/json"));
        }
        let text = if body.is_empty() { "{}" } else { utf8(&body)? };
        // serde would take an array as a struct's fields, in order.
        if text.trim_start().starts_with('[') && !payload::is_deeper_than(text, payload::MAX_DEPTH) {
            return Err(Error::invalid("invalid_request", "The body must be a JSON object, not an array."));
        }
        parse_json(text).map(Self)
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

impl FromRequest<Web> for Form {
    type Rejection = Error;

    async fn from_request(request: Request, _: &Web) -> Result<Self> {
        const FORM: &str = "application/x-www-form-urlencoded";
        const MAX_FIELDS: usize = 300;
        // A password in a URL ends up in logs, so a posted form's query may only name things.
        let is_post = request.method() == axum::http::Method::POST;
        let query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned();
        let mut fields: Vec<_> =
            query.filter(|(name, _)| !is_post || ["id", "type", "returnTo"].contains(&&**name)).collect();
        let is_form = media_type(request.headers()) == FORM;
        let body = if is_post { body(request).await? } else { Bytes::new() };
        if !body.is_empty() && !is_form {
            return Err(wrong_media_type(FORM));
        }
        fields.extend(url::form_urlencoded::parse(&body).into_owned().take(MAX_FIELDS));
        Ok(Self(Posted(fields)))
    }
}

impl<T: DeserializeOwned> FromRequestParts<Web> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Web) -> Result<Self> {
        parse_query(parts.uri.query().unwrap_or_default()).map(Self)
    }
}

impl<T: DeserializeOwned + Send> FromRequestParts<Web> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, web: &Web) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, web).await;
        path.map(|path| Self(path.0))
            .map_err(|_| Error::not_found("not_found", "The path is not percent-encoded UTF-8, so it names nothing."))
    }
}

impl FromRequestParts<Web> for App {
    type Rejection = Error;

    async fn from_request_parts(_: &mut Parts, web: &Web) -> Result<Self> {
        Ok(web.app.clone())
    }
}

impl FromRequestParts<Web> for Agent {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Web) -> Result<Self> {
        match parts.extensions.remove() {
            Some(Caller::Agent(agent)) => Ok(agent),
            _ => Err(Error::internal("a handler wants an agent that its route does not require")),
        }
    }
}

impl FromRequestParts<Web> for Operator {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Web) -> Result<Self> {
        match parts.extensions.remove() {
            Some(Caller::Operator(operator)) => Ok(operator),
            _ => Err(Error::internal("a handler wants an operator that its route does not require")),
        }
    }
}
