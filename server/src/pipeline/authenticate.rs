//! Turns the credential that a route takes into a [`Caller`].

use axum::extract::Request;
use axum::http::{HeaderMap, Method, header};
use axum::response::{IntoResponse, Redirect, Response};
use weir_app::links;

use crate::app::App;
use crate::error::{Error, Kind, Result};
use crate::identity::sign_ins::{self, Visitor};
use crate::identity::{Caller, credentials, oidc, second_factor};
use crate::mcp;
use crate::web::Access;
use crate::web::Arrival;
use crate::web::extract::header_text;
use crate::web::route::{Class, Rule};

/// Returns the answer for a caller who does not get in.
pub(super) async fn authenticate(
    app: &App,
    rule: &Rule,
    arrival: &Arrival,
    visitor: Result<Option<Visitor>>,
    request: &mut Request,
) -> Option<Response> {
    if rule.access == Access::Public {
        if let Ok(Some(visitor)) = visitor {
            request.extensions_mut().insert(visitor);
        }
        return None;
    }
    let caller = match caller(app, rule, arrival, visitor, request.headers()).await {
        Ok(caller) => caller,
        Err(error) if error.kind != Kind::Unauthenticated => return Some(error.into_response()),
        Err(_) if rule.is_page() => {
            let here = request.uri().path_and_query().filter(|here| request.method() == Method::GET && *here != "/");
            return Some(
                Redirect::to(&links::with_query(
                    "/account/login",
                    &[("returnTo", here.map_or("", |here| here.as_str()))],
                ))
                .into_response(),
            );
        }
        Err(error) => {
            let challenge =
                if rule.access == Access::Assistant { mcp::challenge(app, &error) } else { "Bearer".into() };
            return Some(([(header::WWW_AUTHENTICATE, challenge)], error).into_response());
        }
    };

    app.limits.gate.overload.note_favoured();
    if let Caller::Operator(operator) = &caller {
        sign_ins::touch(app, operator).await;
        if rule.access != Access::Enrolling && second_factor::is_owed(app, operator) {
            let error =
                Error::forbidden("second_factor_required", "Add a second factor first, at /account/second-factor.");
            return Some(if rule.is_page() {
                Redirect::to("/account/second-factor").into_response()
            } else {
                error.into_response()
            });
        }
    }
    request.extensions_mut().insert(caller);
    None
}

async fn caller(
    app: &App,
    rule: &Rule,
    arrival: &Arrival,
    visitor: Result<Option<Visitor>>,
    headers: &HeaderMap,
) -> Result<Caller> {
    let bearer = header_text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    let presented = header_text(headers, "x-nimbus-agent-key").or(bearer).filter(|_| rule.class != Class::Browser);
    let needed = match (presented, &app.oidc, rule.access) {
        (Some(token), Some(provider), Access::Assistant) if !token.starts_with(credentials::PREFIX) => {
            let operator = oidc::authenticate_mcp(app, provider, token, arrival.client).await;
            return operator
                .map(Caller::Operator)
                .inspect_err(|error| tracing::warn!(client = %arrival.client, why = error.detail, "bad access token"));
        }
        (Some(presented), ..) => return credentials::authenticate(app, presented, arrival.client),
        (None, _, Access::Agent) => "Send an agent key in Authorization: Bearer.",
        (None, _, Access::Assistant) => "Send a token that was made for MCP in Authorization: Bearer.",
        (None, ..) => match visitor? {
            Some(Visitor::SignedIn(operator)) => return Ok(Caller::Operator(operator)),
            _ => "Sign in, or send a personal token in Authorization: Bearer.",
        },
    };
    Err(Error::new(Kind::Unauthenticated, "unauthenticated", needed))
}
