//! The OpenAPI document, and what extractors and responses need to describe themselves in it.

use std::sync::LazyLock;

use aide::generate::GenContext;
use aide::openapi::{MediaType, Response, SchemaObject, StatusCode};
use axum::body::Bytes;
use schemars::JsonSchema;

pub type Responses = Vec<(Option<StatusCode>, Response)>;

/// It is made on first use, and kept as text, since anyone may ask for it.
pub struct ApiDocument(LazyLock<Bytes, Box<dyn FnOnce() -> Bytes + Send>>);

impl ApiDocument {
    pub fn new(build: impl FnOnce() -> Bytes + Send + 'static) -> Self {
        Self(LazyLock::new(Box::new(build)))
    }

    pub fn json(&self) -> Bytes {
        self.0.clone()
    }
}

pub fn describe_content<T: JsonSchema>(context: &mut GenContext) -> MediaType {
    let schema = SchemaObject { json_schema: context.schema.subschema_for::<T>(), external_docs: None, example: None };
    MediaType { schema: Some(schema), ..MediaType::default() }
}

pub fn describe_response<T: JsonSchema>(
    context: &mut GenContext,
    status: StatusCode,
    description: &str,
    media_type: &str,
) -> (Option<StatusCode>, Response) {
    let mut response = Response { description: description.into(), ..Response::default() };
    response.content.insert(media_type.into(), describe_content::<T>(context));
    (Some(status), response)
}
