//! All that an agent's request passes: its key, its policy and its body's limit.
//!
//! They are one layer, since each layer clones all those within it for every request, and these routes carry the load.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::HeaderName;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::authenticate::Authenticator;
use super::authorize::wrong_kind;
use crate::error::{Error, Result};
use crate::http::extract::header_text;
use crate::http::{Arrival, Policy};
use crate::queue;
use crate::rights::{Agent, Caller};
use crate::signals::Wants;

const AGENT_ID: HeaderName = HeaderName::from_static("x-agent-id");

pub async fn admit_agent(
    State(this): State<Arc<Authenticator>>,
    arrival: Arrival,
    request: Request,
    next: Next,
) -> Result<Response, Response> {
    let (mut parts, body) = request.into_parts();
    let caller = this.identify(&arrival, &parts).await?;
    let allowance = match this.rule.policy {
        Some(Policy::Window(budget)) => {
            this.limits.spend(budget, &caller.partition()).await.map_err(IntoResponse::into_response)?
        }
        _ => None,
    };
    let answering = async {
        let agent = check_agent(&caller, &parts)?;
        if this.rule.policy == Some(Policy::Receive)
            && let Some(permit) = this.limits.admit_receive(&caller.partition(), wants(agent, &parts)).await?
        {
            parts.extensions.insert(Arc::new(permit));
        }
        parts.extensions.insert(caller);
        let buffered = match this.rule.max_body {
            0 => None,
            max_body => Some(this.limits.buffers.read(body, max_body).await?),
        };
        let body = buffered.as_ref().map(|(bytes, _reservation)| Body::from(bytes.clone())).unwrap_or_default();
        Ok::<_, Error>(next.run(Request::from_parts(parts, body)).await)
    };
    let mut response = answering.await.into_response();
    allowance.inspect(|allowance| allowance.describe(response.headers_mut()));
    Ok(response)
}

fn check_agent<'c>(caller: &'c Caller, request: &Parts) -> Result<&'c Agent> {
    let Caller::Agent(agent) = caller else {
        return Err(wrong_kind("This route takes an agent key. Create one with `weir key create`."));
    };
    if header_text(&request.headers, AGENT_ID).is_some_and(|claimed| claimed != agent.id) {
        let detail = format!("This key belongs to the agent {}. Correct X-Agent-Id, or leave it out.", agent.id);
        return Err(Error::forbidden("wrong_agent", detail));
    }
    Ok(agent)
}

fn wants(agent: &Agent, request: &Parts) -> Wants {
    let query = url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    let values = query.filter(|(name, _)| name == "eventTypeId").map(|(_, value)| value);
    queue::wants(agent, queue::named_types(values))
}
