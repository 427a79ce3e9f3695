//! Reads the cookie, puts browsers through the edge, and authenticates.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use tower::{Layer, ServiceExt, service_fn};
use tower_sessions::cookie::{Key, SameSite};
use tower_sessions::service::SignedCookie;
use tower_sessions::{Expiry, Session, SessionManagerLayer};

use super::Passage;
use super::authenticate::authenticate;
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::SignInStore;
use crate::identity::sign_ins::{self, Visitor};
use crate::pages;
use crate::web::route::Class;

pub(super) type Sessions = SessionManagerLayer<SignInStore, SignedCookie>;

pub(super) fn sessions(app: &App) -> Result<Sessions> {
    let is_https = app.settings.is_https();
    Ok(SessionManagerLayer::new(SignInStore(app.clone()))
        .with_name(if is_https { "__Host-weir" } else { "weir" })
        .with_secure(is_https)
        .with_same_site(SameSite::Lax)
        // The cookie's own life. The idle limit is the server's to keep.
        .with_expiry(Expiry::OnInactivity(time::Duration::seconds(sign_ins::LIFE_SECONDS)))
        .with_signed(Key::try_from(&app.signing_key[..]).map_err(Error::internal)?))
}

impl Passage {
    pub(super) async fn identify(self: &Arc<Self>, request: Request) -> Response {
        if self.rule.class == Class::Exempt {
            return self.handle(request).await;
        }
        // Agents bring no cookie, and need not pay for the session layer.
        if !self.rule.signs_in && !request.headers().contains_key(header::COOKIE) {
            return self.with_cookie_read(request).await;
        }
        let passage = self.clone();
        let rest = service_fn(move |request| {
            let passage = passage.clone();
            async move { Ok::<_, Infallible>(passage.with_cookie_read(request).await) }
        });
        self.stages.sessions.layer(rest).oneshot(request).await.into_response()
    }

    async fn with_cookie_read(&self, mut request: Request) -> Response {
        let (app, rule, arrival) = (self.app(), &self.rule, &self.arrival);
        let visitor = match request.extensions().get::<Session>().cloned() {
            Some(session) => Box::pin(sign_ins::visitor(app, &session, arrival.client)).await,
            None => Ok(None),
        };
        let signed_in =
            if let Ok(Some(Visitor::SignedIn(operator))) = &visitor { Some(operator.clone()) } else { None };

        let is_browser = rule.class == Class::Browser;
        let admit = || app.limits.gate.admit(&arrival.client, signed_in.as_ref().map(|operator| &*operator.partition));
        let _pass = match (is_browser && self.early_pass.is_none()).then(admit).transpose() {
            Ok(pass) => pass,
            Err(refusal) => return refusal.into_response(),
        };

        let response = match Box::pin(authenticate(app, rule, arrival, visitor, &mut request)).await {
            Some(turned_away) => turned_away,
            None => Box::pin(self.refuse_cross_site(request)).await,
        };
        match response.extensions().get::<Error>().cloned() {
            Some(error) if rule.is_page() => {
                Box::pin(pages::error_page(response, error, signed_in.as_ref(), arrival)).await
            }
            _ => response,
        }
    }
}
