//! Ties an answer to its lines in the log, and counts it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;

use crate::error::{Error, Kind};
use crate::http::{Arrival, RequestCounts};
use crate::logging::REQUEST_ID;
use crate::pacer::Pacer;

const REQUEST_ID_HEADER: HeaderName = HeaderName::from_static("x-request-id");

pub struct Observer {
    pub counts: Arc<RequestCounts>,
    /// An outage fails every request in the same way, which is logged once a second.
    pub outages: Pacer,
}

pub async fn observe(
    State(observer): State<Arc<Observer>>,
    arrival: Arrival,
    request: Request,
    next: Next,
) -> Response {
    let response = REQUEST_ID.scope(arrival.id, next.run(request)).await;
    REQUEST_ID.sync_scope(arrival.id, || observer.log(&arrival, &response));
    finish(&observer.counts, &arrival, response)
}

pub(super) fn finish(counts: &RequestCounts, arrival: &Arrival, mut response: Response) -> Response {
    counts.count(arrival.rule, response.status().as_u16());
    if let Ok(id) = HeaderValue::from_str(arrival.id.as_str()) {
        response.headers_mut().insert(REQUEST_ID_HEADER, id);
    }
    response
}

impl Observer {
    fn log(&self, Arrival { client, at, rule, .. }: &Arrival, response: &Response) {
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
