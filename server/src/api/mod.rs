//! The JSON door.

pub mod admin;
pub mod agent;
pub mod cloudevents;
pub mod describe;
pub mod failures;
pub mod messages;
pub mod metrics;
pub mod openapi;

use axum::body::Bytes;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use weir_edge::Reservation;

use crate::error::Error;
use crate::web::extract::Json;

/// The answer of a route that has nothing to add to its 200.
#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Done {}

/// A 202, for work that goes on in a job.
pub struct Accepted<T>(pub T);

/// A 200, or a 204 when there is nothing.
pub struct OrNothing<T>(pub Option<T>);

/// A 200 that may be large. Its memory stays reserved until the last of it has been sent.
pub struct Large<T>(pub T, pub Reservation);

struct Reserved {
    json: Vec<u8>,
    _reservation: Reservation,
}

impl AsRef<[u8]> for Reserved {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

impl<T: serde::Serialize> IntoResponse for Large<T> {
    fn into_response(self) -> Response {
        let body = serde_json::to_vec(&self.0).map(|json| Bytes::from_owner(Reserved { json, _reservation: self.1 }));
        body.map(|body| ([(header::CONTENT_TYPE, "application/json")], body)).map_err(Error::internal).into_response()
    }
}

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
