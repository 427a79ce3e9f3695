//! The JSON door.

pub mod admin;
pub mod agent;
pub mod cloudevents;
pub mod failures;
pub mod messages;
pub mod metrics;
pub mod openapi;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde_json::json;

use crate::web::describe::{Operation, Output};
use crate::web::extract::Json;

/// The answer of a route that has nothing to add to its 200.
#[derive(serde::Serialize, JsonSchema)]
pub struct Done {}

/// A 202, for work that goes on in a job.
pub struct Accepted<T>(pub T);

/// A 200, or a 204 when there is nothing.
pub struct OrNothing<T>(pub Option<T>);

impl<T: serde::Serialize> IntoResponse for Accepted<T> {
    fn into_response(self) -> Response {
        (StatusCode::ACCEPTED, Json(self.0)).into_response()
    }
}

impl<T: serde::Serialize> IntoResponse for OrNothing<T> {
    fn into_response(self) -> Response {
        self.0.map_or_else(|| StatusCode::NO_CONTENT.into_response(), |found| Json(found).into_response())
    }
}

impl<T: JsonSchema> Output for Accepted<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.answers::<T>("202", "The job has started.", "application/json");
    }
}

impl<T: JsonSchema> Output for OrNothing<T> {
    fn describe(operation: &mut Operation<'_>) {
        <Json<T> as Output>::describe(operation);
        operation.value["responses"]["204"] = json!({"description": "Nothing came in time."});
    }
}
