//! Applies the named policy, checks that the caller may use the route, and buffers the body.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, RawPathParams, Request, State};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use weir_edge::BodyError;

use super::Arrival;
use crate::app::App;
use crate::error::{Error, Kind, Result};
use crate::identity::{Caller, Target, Via};
use crate::limits::{self, Budget, mcp_access};
use crate::web::extract::header_text;
use crate::web::{Access, Guard, Policy};

pub async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Result<Response> {
    let Some(Policy::Window(budget)) = guard.rule.policy else { return proceed(&guard, request, next).await };
    let app = &guard.web.app;
    let partition = match (request.extensions().get::<Caller>(), request.extensions().get::<Arrival>()) {
        (Some(Caller::Operator(operator)), _) if budget == Budget::Mcp => operator.mcp_partition(),
        (Some(caller), _) => caller.partition(),
        (None, arrival) => limits::address_partition(app, &arrival.map(|arrival| arrival.client).unwrap_or_default()),
    };
    let allowance = limits::spend(app, budget, &partition).await?;
    let mut response = proceed(&guard, request, next).await.into_response();
    // A sprayer is not told how to pace itself.
    if let Some(allowance) = allowance.filter(|_| budget != Budget::Login) {
        allowance.describe(response.headers_mut());
    }
    Ok(response)
}

async fn proceed(guard: &Guard, request: Request, next: Next) -> Result<Response> {
    let (app, rule) = (&guard.web.app, &guard.rule);
    let (mut parts, body) = request.into_parts();
    authorize(app, rule.access, &mut parts).await?;
    let _permit = match (rule.policy, parts.extensions.get::<Caller>()) {
        (Some(Policy::Receive), Some(caller)) => limits::admit_receive(app, &caller.partition()).await?,
        _ => None,
    };
    let (body, _reservation) = match rule.max_body {
        0 => Default::default(),
        limit => app.limits.buffers.read(body, limit).await.map(|(body, reservation)| (body, Some(reservation)))?,
    };
    Ok(next.run(Request::from_parts(parts, Body::from(body))).await)
}

async fn authorize(app: &App, access: Access, parts: &mut Parts) -> Result<()> {
    let wrong_kind = |detail: &str| Err(Error::forbidden("wrong_credential", detail));
    let path = if matches!(access, Access::Operator(_)) {
        RawPathParams::from_request_parts(parts, &()).await.ok()
    } else {
        None
    };
    match (access, parts.extensions.get::<Caller>()) {
        (Access::Public, _) => Ok(()),
        (Access::Agent, Some(Caller::Agent(agent))) => match header_text(&parts.headers, "x-agent-id") {
            Some(claimed) if claimed != agent.id => Err(Error::forbidden(
                "wrong_agent",
                format!("This key belongs to the agent {}. Correct X-Agent-Id, or leave it out.", agent.id),
            )),
            _ => Ok(()),
        },
        (Access::Agent, _) => wrong_kind("This route takes an agent key. Create one with `weir key create`."),
        (Access::Assistant, Some(Caller::Operator(operator))) if matches!(operator.via, Via::Mcp { .. }) => {
            match mcp_access::current(app).enabled {
                true => Ok(()),
                false => {
                    Err(Error::forbidden("mcp_switched_off", "An Owner has switched MCP access off, under Settings."))
                }
            }
        }
        (Access::Assistant, _) => {
            wrong_kind("/mcp takes only a token that was made for MCP. Create one with `weir token create --mcp`.")
        }
        (_, Some(Caller::Operator(operator))) if matches!(operator.via, Via::Mcp { .. }) => {
            wrong_kind("A token that was made for MCP works only at /mcp. Create another for the API.")
        }
        (Access::Enrolling, Some(Caller::Operator(_))) => Ok(()),
        (Access::Operator(action), Some(Caller::Operator(operator))) => {
            let named = |wanted| path.iter().flatten().find(|(name, _)| *name == wanted).map(|(_, value)| value);
            let target =
                Target { event_id: named("eventId"), message_id: named("messageId"), endpoint_id: named("endpointId") };
            operator.authorize_on(app, action, target).await.map(drop)
        }
        (Access::Enrolling | Access::Operator(_), _) => {
            wrong_kind("An agent key works only at /api/agent. Use a personal token here.")
        }
    }
}

impl From<BodyError> for Error {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::TooLarge(limit) => Self::new(
                Kind::TooLarge,
                "body_too_large",
                format!("The body is too large: this route takes at most {} KiB. Send less.", limit / 1024),
            ),
            BodyError::Stalled => {
                Self::new(Kind::TimedOut, "body_stalled", "The body arrived too slowly. Send it again.")
            }
            BodyError::NoRoom => {
                Self::unavailable("buffers_full", "Too many large requests are in flight. Try again shortly.")
            }
            BodyError::Broken => Self::invalid("body_incomplete", "The body was cut short. Send it again."),
        }
    }
}
