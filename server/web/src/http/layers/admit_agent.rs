//! This layer checks that the caller is the agent that it claims to be, and makes a long-poll wait for its permit.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::HeaderName;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use weir_access::limits::Limits;
use weir_access::rights::{Agent, Caller};
use weir_common::error::{Code, Error};
use weir_core::queue;
use weir_edge::yield_if_ready;
use weir_store::signals::PollFilter;

use super::authorize::wrong_credential;
use crate::http::extract::header_text;
use crate::http::{Policy, RequestInfo, Result};

const AGENT_ID: HeaderName = HeaderName::from_static("x-agent-id");

pub async fn admit_agent(
    State(limits): State<Arc<Limits>>,
    info: RequestInfo,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let agent = check_agent(&parts)?;
    if info.rule.policy == Some(Policy::Receive)
        && let Some(permit) = limits.admit_receive(&agent.partition(), poll_filter(agent, &parts)).await?
    {
        let permit = Arc::new(permit);
        parts.extensions.insert(permit.clone());
        return Ok(yield_if_ready(next.run(Request::from_parts(parts, body))).await);
    }
    Ok(next.run(Request::from_parts(parts, body)).await)
}

fn check_agent(request: &Parts) -> Result<&Agent> {
    let Some(Caller::Agent(agent)) = request.extensions.get() else {
        return Err(wrong_credential("This route takes an agent key. Create one with `weir key create`.").into());
    };
    if header_text(&request.headers, AGENT_ID).is_some_and(|claimed| claimed != agent.id.as_str()) {
        let detail = format!("This key belongs to the agent {}. Correct X-Agent-Id, or leave it out.", agent.id);
        return Err(Error::forbidden(Code::WrongAgent, detail).into());
    }
    Ok(agent)
}

/// The endpoint and event types that a long-poll asks for.
fn poll_filter(agent: &Agent, request: &Parts) -> PollFilter {
    let query = url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    let values = query.filter(|(name, _)| name == "eventTypeId").map(|(_, value)| value);
    queue::poll_filter(agent, queue::parse_event_types(values))
}
