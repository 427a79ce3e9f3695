//! Ties an answer to its lines in the log, and counts it.

use std::sync::Arc;

use axum::http::{HeaderName, HeaderValue};
use axum::response::Response;

use crate::error::{Error, Kind};
use crate::http::{Arrival, RequestCounts};
use crate::pacer::Pacer;

const REQUEST_ID_HEADER: HeaderName = HeaderName::from_static("x-request-id");

pub struct Observer {
    pub counts: Arc<RequestCounts>,
    /// An outage fails every request in the same way, which is logged once a second.
    pub outages: Pacer,
}

impl Observer {
    pub(super) fn finish(&self, arrival: &Arrival, mut response: Response) -> Response {
        self.counts.count(arrival.rule, response.status().as_u16());
        if let Ok(id) = HeaderValue::from_str(arrival.id.as_str()) {
            response.headers_mut().insert(REQUEST_ID_HEADER, id);
        }
        response
    }

    pub(super) fn log(&self, Arrival { client, at, rule, .. }: &Arrival, response: &Response) {
        let route = rule.path;
        let status = response.status().as_u16();
        tracing::debug!(method = %rule.method, route, status, %client, elapsed = ?at.elapsed(), "answered");
        if let Some(Error { kind, code, cause: Some(cause), .. }) = response.extensions().get()
            && (*kind != Kind::Unavailable || self.outages.is_due(code, 1))
        {
            tracing::error!(route, code, cause, "request failed");
        }
    }
}
