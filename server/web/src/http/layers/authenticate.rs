//! This layer identifies the [`Caller`] from an agent key, a bearer token or the sign-in cookie.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use tracing::Span;
use weir_access::accounts::{Credentials, SignIns, SingleSignOn, Visitor};
use weir_access::limits::Limits;
use weir_access::rights::Caller;
use weir_common::error::{Code, Error, Kind};
use weir_edge::{Client, Tls};
use weir_model::links;
use weir_traces::Traces;

use super::sign_in::SignInLookupError;
use super::trace::run_traced;
use crate::http::extract::header_text;
use crate::http::{Access, HttpError, RequestInfo, Result, RouteClass, RouteRule};

const AGENT_KEY: HeaderName = HeaderName::from_static("x-nimbus-agent-key");

/// The state of the [`authenticate`] layer for one route.
pub struct Authenticator {
    pub rule: &'static RouteRule,
    pub credentials: Arc<Credentials>,
    pub sign_ins: Arc<SignIns>,
    pub single_sign_on: Option<Arc<SingleSignOn>>,
    pub limits: Arc<Limits>,
    pub tls: Option<Arc<Tls>>,
    pub traces: Option<Arc<Traces>>,
}

pub async fn authenticate(
    State(this): State<Arc<Authenticator>>,
    info: RequestInfo,
    request: Request,
    next: Next,
) -> Result<Response, Response> {
    let (mut parts, body) = request.into_parts();
    let caller = this.identify(&info, &parts).await?;
    Span::current().record("caller", caller.partition());
    parts.extensions.insert(caller);
    let request = Request::from_parts(parts, body);
    // A request is traced only from here on, so that anonymous clients can neither fill the queue of spans nor write to
    // a trace.
    Ok(match &this.traces {
        Some(traces) => Box::pin(run_traced(traces, this.rule.path, request, next)).await,
        None => next.run(request).await,
    })
}

impl Authenticator {
    /// Identifies the caller. On failure, the response tells them what to do first: sign in, send a token or add a
    /// second factor.
    async fn identify(&self, info: &RequestInfo, request: &Parts) -> Result<Caller, Response> {
        let caller = self.caller(info.client, request).await.map_err(|error| match error.kind {
            Kind::Unauthenticated => self.ask_to_authenticate(request, error),
            _ => HttpError(error).into_response(),
        })?;
        self.limits.gate.overload.note_favoured();
        if let Some(tls) = &self.tls {
            tls.note_familiar(info.peer);
        }
        if let Caller::Operator(operator) = &caller {
            Box::pin(self.sign_ins.touch(operator)).await;
            if self.rule.access != Access::Enrolling && self.sign_ins.must_enrol_second_factor(operator) {
                return Err(self.ask_to_enrol());
            }
        }
        Ok(caller)
    }

    async fn caller(&self, client: Client, request: &Parts) -> Result<Caller, Error> {
        if let Some(presented) = presented_secret(&request.headers).filter(|_| self.rule.class != RouteClass::Browser) {
            return self.authenticate_secret(presented, client).await;
        }
        let needed = match self.rule.access {
            Access::Agent => "The request has no key. Send an agent key in Authorization: Bearer.",
            Access::Assistant => "Send a token that was made for MCP in Authorization: Bearer.",
            _ => {
                if let Some(Visitor::SignedIn(operator)) = request.extensions.get() {
                    return Ok(Caller::Operator(operator.clone()));
                }
                if let Some(SignInLookupError(error)) = request.extensions.get() {
                    return Err(error.clone());
                }
                "Sign in, or send a personal token in Authorization: Bearer."
            }
        };
        Err(Error::new(Kind::Unauthenticated, Code::Unauthenticated, needed))
    }

    async fn authenticate_secret(&self, presented: &str, client: Client) -> Result<Caller, Error> {
        let bad_keys = &self.limits.bad_keys;
        match &self.single_sign_on {
            Some(provider) if self.rule.access == Access::Assistant && !Credentials::looks_like_one(presented) => {
                let operator = Box::pin(provider.authenticate_mcp(presented, client)).await;
                let note = |error: &Error| bad_keys.record_provider_token("access token", &error.detail, client);
                Ok(operator.map(Caller::Operator).inspect_err(note)?)
            }
            _ => {
                let caller = self.credentials.authenticate(presented, client);
                Ok(caller.inspect_err(|_| bad_keys.note(&Credentials::id_in(presented), client))?)
            }
        }
    }

    fn ask_to_authenticate(&self, request: &Parts, error: Error) -> Response {
        if self.rule.is_page() {
            let here = request.uri.path_and_query().filter(|here| request.method == Method::GET && *here != "/");
            return Redirect::to(&links::login(here.map_or("", |here| here.as_str()))).into_response();
        }
        let challenge =
            if self.rule.access == Access::Assistant { self.mcp_challenge(&error) } else { "Bearer".into() };
        ([(header::WWW_AUTHENTICATE, challenge)], HttpError(error)).into_response()
    }

    /// Builds the `WWW-Authenticate` value that tells an MCP client where to get a token.
    fn mcp_challenge(&self, error: &Error) -> String {
        let mut challenge = String::from("Bearer realm=\"weir\"");
        if error.code != Code::Unauthenticated {
            challenge += ", error=\"invalid_token\"";
        }
        if let Some(provider) = &self.single_sign_on {
            challenge += &format!(", {}", provider.www_authenticate_params());
        }
        challenge
    }

    fn ask_to_enrol(&self) -> Response {
        if self.rule.is_page() {
            return Redirect::to("/account/second-factor").into_response();
        }
        let detail = "Add a second factor first, at /account/second-factor.";
        HttpError(Error::forbidden(Code::SecondFactorRequired, detail)).into_response()
    }
}

fn presented_secret(headers: &HeaderMap) -> Option<&str> {
    header_text(headers, AGENT_KEY).or_else(|| {
        let (scheme, token) = header_text(headers, header::AUTHORIZATION)?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    })
}
