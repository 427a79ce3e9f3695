//! Reads an OpenAPI operation off a handler's signature, so that the document cannot drift from the code.

use axum::http::HeaderMap;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::app::App;
use crate::error::Result;
use crate::identity::{Agent, Operator};
use crate::web::extract::{Json, Path, Query};

pub struct Operation<'a> {
    pub value: Value,
    /// Requests and responses differ in which fields they must have, so each has its own schemas.
    pub requests: &'a mut SchemaGenerator,
    pub responses: &'a mut SchemaGenerator,
}

impl Operation<'_> {
    pub fn takes<T: JsonSchema>(&mut self, media_type: &str) {
        let needs_a_field = T::json_schema(self.requests).get("required").is_some();
        self.value["requestBody"]["required"] = (needs_a_field || self.value["requestBody"]["required"] == true).into();
        self.value["requestBody"]["content"][media_type] = json!({"schema": self.requests.subschema_for::<T>()});
    }

    pub fn answers<T: JsonSchema>(&mut self, status: &str, description: &str, media_type: &str) {
        let content = json!({media_type: {"schema": self.responses.subschema_for::<T>()}});
        self.value["responses"][status] = json!({"description": description, "content": content});
    }

    pub fn parameter(&mut self, parameter: Value) {
        match &mut self.value["parameters"] {
            Value::Array(parameters) => parameters.push(parameter),
            none => *none = json!([parameter]),
        }
    }

    pub fn note(&mut self, sentence: &str) {
        self.value["description"] =
            format!("{} {sentence}", self.value["description"].as_str().unwrap_or_default()).trim().into();
    }
}

pub trait Described<Arguments> {
    fn describe(operation: &mut Operation<'_>);
}

pub trait Input {
    fn describe(_: &mut Operation<'_>) {}
}

pub trait Output {
    fn describe(operation: &mut Operation<'_>);
}

macro_rules! described {
    ($($argument:ident),+) => {
        impl<H, F, O: Output, $($argument: Input),+> Described<($($argument,)+)> for H
        where
            H: Fn($($argument),+) -> F,
            F: Future<Output = Result<O>>,
        {
            fn describe(operation: &mut Operation<'_>) {
                $($argument::describe(operation);)+
                O::describe(operation);
            }
        }
    };
}

described!(A);
described!(A, B);
described!(A, B, C);
described!(A, B, C, D);
described!(A, B, C, D, E);

impl Input for App {}
impl Input for Agent {}
impl Input for Operator {}
impl Input for HeaderMap {}
impl<T> Input for axum::extract::State<T> {}
/// Its parameters are read from the route's path.
impl<T> Input for Path<T> {}

impl<T: JsonSchema> Input for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.takes::<T>("application/json");
    }
}

impl<T: JsonSchema> Input for Query<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = T::json_schema(operation.requests).to_value();
        for (name, mut schema) in schema["properties"].as_object().cloned().unwrap_or_default() {
            // An optional field's type also lists null, which a query cannot carry.
            schema["type"] = schema["type"][0].clone();
            operation.parameter(json!({"name": name, "in": "query", "schema": schema}));
        }
    }
}

impl<T: JsonSchema> Output for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.answers::<T>("200", "Done.", "application/json");
    }
}
