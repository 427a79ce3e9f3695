//! Applies the named policy, checks that the caller may use the route, and buffers the body.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use tower::ServiceExt;

use super::{Passage, Rules};
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::{Caller, Target, Via};
use crate::limits::{self, Budget, mcp_access};
use crate::queue;
use crate::web::extract::header_text;
use crate::web::{Access, Policy};

impl Passage {
    pub(super) async fn admit(&self, request: Request) -> Result<Response> {
        let Some(Policy::Window(budget)) = self.rule.policy else { return self.proceed(request).await };
        let partition = match request.extensions().get::<Caller>() {
            Some(Caller::Operator(operator)) if budget == Budget::Mcp => operator.mcp_partition(),
            Some(caller) => caller.partition(),
            None => limits::address_partition(self.app(), &self.arrival.client),
        };
        let allowance = Box::pin(limits::spend(self.app(), budget, &partition)).await?;
        let mut response = self.proceed(request).await.into_response();
        // A sprayer is not told how to pace itself.
        if let Some(allowance) = allowance.filter(|_| budget != Budget::Login) {
            allowance.describe(response.headers_mut());
        }
        Ok(response)
    }

    async fn proceed(&self, request: Request) -> Result<Response> {
        let (app, rule) = (self.app(), &self.rule);
        let (mut parts, body) = request.into_parts();
        authorize(app, &self.stages.rules, rule.access, &parts).await?;
        if let (Some(Policy::Receive), Some(caller @ Caller::Agent(agent))) = (rule.policy, parts.extensions.get()) {
            let query = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
            let event_type = query.into_iter().find(|(name, value)| name == "eventTypeId" && !value.is_empty());
            let wants = queue::wants(agent, event_type.as_ref().map(|(_, value)| &**value));
            if let Some(permit) = limits::admit_receive(app, &caller.partition(), wants).await? {
                // Its handler holds it from here on.
                parts.extensions.insert(Arc::new(permit));
            }
        }
        let (body, _reservation) = match rule.max_body {
            0 => Default::default(),
            limit => app.limits.buffers.read(body, limit).await.map(|(body, reservation)| (body, Some(reservation)))?,
        };
        Ok(self.handle(Request::from_parts(parts, Body::from(body))).await)
    }

    pub(super) async fn handle(&self, request: Request) -> Response {
        self.stages.handlers.clone().oneshot(request).await.into_response()
    }
}

async fn authorize(app: &App, rules: &Rules, access: Access, parts: &Parts) -> Result<()> {
    let wrong_kind = |detail: &str| Err(Error::forbidden("wrong_credential", detail));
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
            let named = ["eventId", "messageId", "endpointId"].map(|name| rules.parameter(parts.uri.path(), name));
            let [event_id, message_id, endpoint_id] = named.each_ref().map(Option::as_deref);
            Box::pin(operator.authorize_on(app, action, Target { event_id, message_id, endpoint_id })).await.map(drop)
        }
        (Access::Enrolling | Access::Operator(_), _) => {
            wrong_kind("An agent key works only at /api/agent. Use a personal token here.")
        }
    }
}
