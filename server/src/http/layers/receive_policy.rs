//! Makes a long-poll wait for its place, which it leaves in the request for the handler to hold.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use weir_edge::Refusal;

use crate::limits::Limits;
use crate::queue;
use crate::rights::Caller;

pub async fn take_place(State(limits): State<Arc<Limits>>, request: Request, next: Next) -> Result<Response, Refusal> {
    let (mut parts, body) = request.into_parts();
    if let Some(caller @ Caller::Agent(agent)) = parts.extensions.get() {
        let query = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let values = query.filter(|(name, _)| name == "eventTypeId").map(|(_, value)| value);
        let wants = queue::wants(agent, queue::named_types(values));
        if let Some(permit) = limits.admit_receive(&caller.partition(), wants).await? {
            parts.extensions.insert(Arc::new(permit));
        }
    }
    Ok(next.run(Request::from_parts(parts, body)).await)
}
