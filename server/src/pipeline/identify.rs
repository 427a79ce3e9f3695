//! Reads the cookie, puts browsers through the edge, and authenticates.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tower::{Layer, ServiceExt, service_fn};
use tower_sessions::cookie::{Key, SameSite};
use tower_sessions::service::SignedCookie;
use tower_sessions::{Expiry, Session, SessionManagerLayer};

use super::Arrival;
use super::authenticate::authenticate;
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::sign_ins::{self, SignInStore, Visitor};
use crate::web::Guard;
use crate::web::route::Class;
use crate::{live, pages};

pub type Sessions = SessionManagerLayer<SignInStore, SignedCookie>;

pub fn sessions(app: &App) -> Result<Sessions> {
    let is_https = app.settings.is_https();
    Ok(SessionManagerLayer::new(SignInStore(app.clone()))
        .with_name(if is_https { "__Host-weir" } else { "weir" })
        .with_secure(is_https)
        .with_same_site(SameSite::Lax)
        // The cookie's own life. The idle limit is the server's to keep.
        .with_expiry(Expiry::OnInactivity(time::Duration::seconds(sign_ins::LIFE_SECONDS)))
        .with_signed(Key::try_from(&app.signing_key[..]).map_err(Error::internal)?))
}

pub async fn identify(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    if guard.rule.class == Class::Exempt {
        guard.web.app.limits.gate.overload.note_favoured();
        return next.run(request).await;
    }
    // Floods and agents bring no cookie, and need not pay for the session layer.
    if !guard.rule.signs_in && !request.headers().contains_key(header::COOKIE) {
        return pass(&guard, request, next).await;
    }
    let sessions = guard.web.sessions.clone();
    let inner = service_fn(move |request| {
        let (guard, next) = (guard.clone(), next.clone());
        async move { Ok::<_, Infallible>(pass(&guard, request, next).await) }
    });
    Box::pin(sessions.layer(inner).oneshot(request)).await.into_response()
}

async fn pass(guard: &Guard, mut request: Request, next: Next) -> Response {
    let (app, rule) = (&guard.web.app, &guard.rule);
    let Some(&arrival) = request.extensions().get::<Arrival>() else {
        return Error::internal("no arrival").into_response();
    };
    let visitor = match request.extensions().get::<Session>().cloned() {
        Some(session) => Box::pin(sign_ins::visitor(app, &session, arrival.client)).await,
        None => Ok(None),
    };
    let signed_in = if let Ok(Some(Visitor::SignedIn(operator))) = &visitor { Some(operator.clone()) } else { None };

    let is_browser = rule.class == Class::Browser;
    let user = signed_in.as_ref().map(|operator| &*operator.partition);
    let _pass = match is_browser.then(|| app.limits.gate.admit(&arrival.client, user)).transpose() {
        Ok(pass) => pass,
        Err(refusal) => return refusal.into_response(),
    };

    let response = match Box::pin(authenticate(guard, &arrival, visitor, &mut request)).await {
        Some(turned_away) => turned_away,
        None => next.run(request).await,
    };
    match response.extensions().get::<Error>().cloned() {
        Some(error) if is_browser && rule.path != live::circuit::PATH => {
            Box::pin(pages::error_page(response, error, signed_in.as_ref(), &arrival)).await
        }
        _ => response,
    }
}
