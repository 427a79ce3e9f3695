//! What a request passes on its way to a handler, outermost first.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::Request;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::MethodRouter;
use axum::{Extension, Router};
use tower::{Service, ServiceBuilder};
use tower_http::catch_panic::CatchPanicLayer;

use super::{Route, RouterState};
use crate::error::{Error, Result};
use crate::http::layers::admit_agent::admit_agent;
use crate::http::layers::authenticate::{Authenticator, authenticate};
use crate::http::layers::authorize::{Authorizer, authorize};
use crate::http::layers::budget::{Spending, spend};
use crate::http::layers::buffer_body::{Buffering, buffer_body};
use crate::http::layers::cross_site::{self, CrossSiteLayer};
use crate::http::layers::edge::edge;
use crate::http::layers::reception::{Reception, ReceptionLayer};
use crate::http::layers::sign_in::{self, SessionLayer, read_sign_in, set_late_cookie};
use crate::http::{Access, Class, Observer, PageLoader, Policy, Rule, RuleIndex};
use crate::pacer::Pacer;
use crate::pages::forms::{FormRoute, Unsent, ask_again, keep_unsent, submit};
use crate::pages::render::render;

type Handlers = MethodRouter<RouterState>;

pub(super) fn every_request(
    state: &RouterState,
    index: Arc<RuleIndex>,
    router: Router,
) -> Reception<impl Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone + Send + use<>> {
    let app = &state.app;
    let observer = Observer { counts: state.request_counts.clone(), outages: Pacer::new(app.clock.clone()) };
    ServiceBuilder::new()
        .layer(ReceptionLayer::new(index, app.settings.clone(), app.limits.clone(), observer))
        .map_response(IntoResponse::into_response)
        .layer(CatchPanicLayer::custom(|_| Error::internal("a handler panicked").into_response()))
        .service(router)
}

/// The layers that each route gets by its rule.
pub(super) struct Layers<'a> {
    state: &'a RouterState,
    sessions: SessionLayer,
    cross_site: CrossSiteLayer,
    loader: PageLoader,
    unsent: Arc<Unsent>,
}

impl<'a> Layers<'a> {
    pub fn new(state: &'a RouterState, loader: PageLoader) -> Result<Self> {
        let app = &state.app;
        Ok(Self {
            state,
            sessions: sign_in::sessions(&app.sign_ins, &app.signing_key, &app.settings.server)?,
            cross_site: cross_site::layer(app.settings.server.public_origin())?,
            loader,
            unsent: Arc::new(Unsent::new(app.settings.server.public_origin().map(str::to_owned))),
        })
    }

    pub fn route(&self, route: &'static Route) -> Handlers {
        let mut handler = route.handler.clone();
        if let Some(page) = route.form_page {
            let app = &self.state.app;
            let form = FormRoute { page, loader: self.loader.clone(), repeats: app.repeats.clone() };
            handler = handler.layer((Extension(form), from_fn_with_state(self.state.clone(), submit)));
        }
        self.guard(&route.rule, handler)
    }

    pub fn unmatched(&self, path: &str, handler: Handlers) -> Handlers {
        self.guard(Rule::unmatched(path), handler)
    }

    fn guard(&self, rule: &'static Rule, handler: Handlers) -> Handlers {
        if rule.class == Class::Exempt {
            return handler;
        }
        if rule.access == Access::Agent {
            return handler.layer((self.cross_site.clone(), from_fn_with_state(self.authenticator(rule), admit_agent)));
        }
        let admitted = self.admission(rule, handler);
        if rule.reads_cookie() { self.browser(rule, admitted) } else { admitted }
    }

    /// The cookie first, since someone who is signed in has a window of their own at the edge.
    fn browser(&self, rule: &Rule, handler: Handlers) -> Handlers {
        let app = &self.state.app;
        handler.layer(
            ServiceBuilder::new()
                .option_layer(rule.path.starts_with("/account/").then(|| map_response(set_late_cookie)))
                .layer(self.sessions.clone())
                .layer(from_fn_with_state(app.sign_ins.clone(), read_sign_in))
                .option_layer((rule.class == Class::Browser).then(|| from_fn_with_state(self.state.clone(), edge)))
                .option_layer(rule.is_page().then(|| from_fn_with_state(self.state.clone(), render)))
                .option_layer(rule.is_form_for_users().then(|| from_fn_with_state(self.unsent.clone(), keep_unsent)))
                .layer(Extension(self.loader.clone())),
        )
    }

    fn authenticator(&self, rule: &'static Rule) -> Arc<Authenticator> {
        let app = &self.state.app;
        Arc::new(Authenticator {
            rule,
            credentials: app.credentials.clone(),
            sign_ins: app.sign_ins.clone(),
            single_sign_on: app.single_sign_on.clone(),
            limits: app.limits.clone(),
            tls: app.certificates.as_ref().map(|certificates| certificates.tls.clone()),
        })
    }

    /// The cross-site check precedes the policy, or another site could spend a signed-in operator's budget.
    /// The body comes last, so that a stranger makes us buffer nothing.
    fn admission(&self, rule: &'static Rule, handler: Handlers) -> Handlers {
        let app = &self.state.app;
        let limits = || app.limits.clone();
        let is_restricted = rule.access != Access::Public;
        let spending = match rule.policy {
            Some(Policy::Window(budget)) => Some(Spending { budget, limits: limits() }),
            _ => None,
        };
        let buffering = (rule.max_body > 0).then(|| Buffering { max_body: rule.max_body, limits: limits() });
        handler.layer(
            ServiceBuilder::new()
                .option_layer(is_restricted.then(|| from_fn_with_state(self.authenticator(rule), authenticate)))
                .layer(self.cross_site.clone())
                .option_layer(spending.map(|spending| from_fn_with_state(spending, spend)))
                .option_layer(rule.is_form_for_users().then(|| from_fn_with_state(self.state.clone(), ask_again)))
                .option_layer(is_restricted.then(|| from_fn_with_state(authorizer(self.state, rule), authorize)))
                .option_layer(buffering.map(|buffering| from_fn_with_state(buffering, buffer_body))),
        )
    }
}

/// For the [`PageLoader`], whose callers have passed the other layers already.
pub(super) fn rights_alone(state: &RouterState, route: &Route) -> Handlers {
    route.handler.clone().layer(from_fn_with_state::<_, _, (_, Request)>(authorizer(state, &route.rule), authorize))
}

fn authorizer(state: &RouterState, rule: &Rule) -> Arc<Authorizer> {
    Arc::new(Authorizer { access: rule.access, rights: state.app.rights.clone(), limits: state.app.limits.clone() })
}
