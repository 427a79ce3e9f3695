//! Makes anonymous and refused requests wait behind authenticated work, with addresses taking turns.
//!
//! A flooding client sends its next request as soon as it has an answer. Holding back the answer therefore paces the flood
//! just as holding back the request does, and by then it is known whether the request was refused.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use crate::http::{Access, Arrival, Class};
use crate::limits::Limits;

const REFUSALS: [StatusCode; 3] = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN, StatusCode::TOO_MANY_REQUESTS];

pub async fn queue_anonymous(
    State(limits): State<Arc<Limits>>,
    arrival: Arrival,
    request: Request,
    next: Next,
) -> Response {
    let Arrival { rule, client, .. } = arrival;
    let queues = &limits.anonymous;
    let (queue, is_anonymous) = match rule.class {
        Class::Exempt if rule.is_probe() => (&queues.probes, true),
        Class::Exempt => (&queues.static_files, true),
        Class::Api | Class::Hub => (&queues.api, rule.access == Access::Public),
        Class::Browser => (&queues.pages, !request.headers().contains_key(header::COOKIE)),
    };
    let address = limits.address_key(&client);
    if is_anonymous {
        queue.wait_turn(address).await;
    }
    let response = next.run(request).await;
    if !is_anonymous && REFUSALS.contains(&response.status()) {
        queue.wait_turn(address).await;
    }
    response
}
