//! Turns the route table into one tower service.

mod layers;
mod openapi;
mod route;
mod state;
mod table;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::extract::Request;
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any};
use tower::Service;

use layers::Layers;
use route::Route;
use state::RouterState;

use crate::app::App;
use crate::error::{Error, Result};
use crate::http::layers::reception::Reception;
use crate::http::{Access, PageLoader, Rule, RuleIndex, asks_for_html, fallback, sub_path};
use crate::mcp;
use crate::pages::forms;

static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(table::routes);

pub fn rules() -> impl Iterator<Item = &'static Rule> {
    ROUTES.iter().map(|route| &route.rule)
}

pub fn service(
    app: &Arc<App>,
) -> Result<
    Reception<impl Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone + Send + use<>>,
> {
    // Leptos panics without an executor. Only the first router in a process can set it.
    any_spawner::Executor::init_tokio().ok();
    check_base_path(app.settings.server.base_path())?;
    let state = RouterState::new(app);
    let by_path = routes_by_path(app.settings.mcp_enabled);
    let mut index = RuleIndex::default();
    for (path, routes) in &by_path {
        index.insert(path, routes.iter().map(|route| &route.rule).collect())?;
    }
    let index = Arc::new(index);
    let layers = Layers::new(&state, page_loader(&state, index.clone()))?;

    let not_found = layers.unmatched("/", any(fallback::not_found));
    let mut router = Router::new().fallback_service(not_found.with_state(state.clone()));
    for (path, routes) in by_path {
        let otherwise = match path {
            _ if !routes.is_empty() => other_methods(&routes),
            "/mcp" => any(mcp::absent),
            _ => any(fallback::not_found),
        };
        let methods = routes.into_iter().map(|route| layers.route(route));
        router = router.route(path, methods.fold(layers.unmatched(path, otherwise), |all, one| all.merge(one)));
    }
    Ok(layers::every_request(&state, index, router.with_state(state.clone())))
}

/// Or nothing would tell whether the proxy has taken it off.
fn check_base_path(base: &str) -> Result<()> {
    if rules().any(|rule| sub_path::without(base, rule.path).is_some()) {
        let detail = format!(
            "Server:PublicUrl ends in {base}, which is one of Weir's own paths. Choose another, such as /weir."
        );
        return Err(Error::invalid("invalid_setting", detail));
    }
    Ok(())
}

/// A browser that loads a form's address is sent to that form's page. Anything else is told what the path takes.
fn other_methods(routes: &[&Route]) -> MethodRouter<RouterState> {
    let allowed = Vec::from_iter(routes.iter().map(|route| route.rule.method.as_str())).join(", ");
    let form_page = routes.iter().find_map(|route| route.form_page);
    any(move |request: Request| async move {
        match form_page.filter(|_| request.method() == Method::GET && asks_for_html(request.headers())) {
            Some(page) => forms::back_to(page, request).await.into_response(),
            None => fallback::wrong_method(allowed).into_response(),
        }
    })
}

fn routes_by_path(has_mcp: bool) -> BTreeMap<&'static str, Vec<&'static Route>> {
    // These have no routes of their own. They give a mistyped address the class of its neighbours.
    let mut by_path = BTreeMap::from(["/api/{*rest}", "/hubs/{*rest}", "/mcp"].map(|path| (path, Vec::new())));
    for route in ROUTES.iter().filter(|route| has_mcp || route.rule.access != Access::Assistant) {
        by_path.entry(route.rule.path).or_default().push(route);
    }
    by_path
}

fn page_loader(state: &RouterState, index: Arc<RuleIndex>) -> PageLoader {
    let mut pages = Router::new();
    for route in ROUTES.iter().filter(|route| route.rule.is_page() && route.rule.method == Method::GET) {
        pages = pages.route(route.rule.path, layers::rights_alone(state, route));
    }
    PageLoader::new(pages.with_state(state.clone()), index)
}
