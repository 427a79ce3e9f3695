//! What a request passes on its way to a handler, in this order:
//!
//! 1. [`Arrival`]: who the client is. It is first, so that limiters, logs and audits agree.
//! 2. `identify`: the cookie, the edge, and then authentication. Even a redirect to the sign-in page is limited.
//! 3. `cross_site`: before the policy, or another site could spend a signed-in operator's budget.
//! 4. `admit`: the named policy, the role, and only then the body, so that a stranger makes us buffer nothing.
//! 5. `departure`: headers, metrics and the log, for every answer.

mod admit;
mod authenticate;
mod cross_site;
mod departure;
mod identify;
mod rules;

use std::future::{Ready, ready};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either};
use weir_edge::{Pass, Peer};

pub use rules::Rules;

use crate::app::App;
use crate::error::{Error, Result};
use crate::logging::REQUEST_ID;
use crate::web::route::{Class, Rule};
use crate::web::{Arrival, Web};

/// It is cheap to clone.
#[derive(Clone)]
pub struct Pipeline(Arc<Stages>);

struct Stages {
    web: Web,
    rules: Rules,
    sessions: identify::Sessions,
    cross_site: cross_site::CrossSite,
    handlers: Router,
}

/// One request's way through the stages.
struct Passage {
    stages: Arc<Stages>,
    rule: Rule,
    arrival: Arrival,
    /// The edge's permit, if it was taken before the cookie was read.
    early_pass: Option<Pass>,
}

impl Pipeline {
    pub fn new(web: Web, rules: Rules, handlers: Router<Web>) -> Result<Self> {
        let (sessions, cross_site) = (identify::sessions(&web.app)?, cross_site::layer(&web.app)?);
        Ok(Self(Arc::new(Stages { handlers: handlers.with_state(web.clone()), web, rules, sessions, cross_site })))
    }

    /// A flood brings no cookie, and is answered here and now, before a future is built for it.
    pub fn answer(&self, mut request: Request, peer: Peer) -> Either<Ready<Response>, BoxFuture<'static, Response>> {
        let (stages, at_once) = (&self.0, |response| Either::Left(ready(response)));
        let Some(rule) = stages.rules.find(request.method(), request.uri().path()) else {
            // Scanners ask for thousands of files, so those get a bare 404 that renders nothing and spends nothing.
            return at_once(StatusCode::NOT_FOUND.into_response());
        };
        let (web, gate) = (&stages.web, &stages.web.app.limits.gate);
        let arrival = Arrival::of(&web.app, peer, request.headers_mut());
        let is_stranger = rule.class == Class::Browser && !request.headers().contains_key(header::COOKIE);
        let admit = || REQUEST_ID.sync_scope(arrival.id, || gate.admit(&arrival.client, None));
        match is_stranger.then(admit).transpose() {
            Err(refusal) => at_once(departure::see_out(web, rule, &arrival, refusal.into_response())),
            Ok(early_pass) => {
                let passage = Passage { stages: stages.clone(), rule: rule.clone(), arrival, early_pass };
                Either::Right(Box::pin(REQUEST_ID.scope(arrival.id, Arc::new(passage).answer(request))))
            }
        }
    }
}

impl Passage {
    async fn answer(self: Arc<Self>, mut request: Request) -> Response {
        request.extensions_mut().insert(self.arrival);
        let answering = AssertUnwindSafe(self.identify(request)).catch_unwind();
        let response = answering.await.unwrap_or_else(|_| Error::internal("a handler panicked").into_response());
        departure::log(self.app(), &self.rule, &self.arrival, &response);
        departure::see_out(&self.stages.web, &self.rule, &self.arrival, response)
    }

    fn app(&self) -> &App {
        &self.stages.web.app
    }
}
