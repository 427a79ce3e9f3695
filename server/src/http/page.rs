//! A page as its handler returns it: loaded, and not yet rendered. A browser gets it as a document, a circuit as
//! its live regions, and a refused form with what was typed.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{Extensions, Method};
use axum::response::{IntoResponse, Response};
use leptos::prelude::{AnyView, IntoAny};
use tower::ServiceExt;

use super::{Rule, RuleIndex};
use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Page(Arc<dyn Fn() -> AnyView + Send + Sync>);

/// Whom a page is being loaded for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Browser,
    Circuit,
}

/// Loads the page at an address through that route's own handler and check of rights, and through no limiter.
#[derive(Clone)]
pub struct PageLoader {
    pages: Router,
    rules: Arc<RuleIndex>,
}

impl Page {
    pub fn new<V: IntoAny>(view: impl Fn() -> V + Send + Sync + 'static) -> Self {
        Self(Arc::new(move || view().into_any()))
    }

    pub fn view(&self) -> AnyView {
        (self.0)()
    }
}

/// It rides along, for the layer that renders it.
impl IntoResponse for Page {
    fn into_response(self) -> Response {
        axum::Extension(self).into_response()
    }
}

impl<S: Sync> FromRequestParts<S> for Purpose {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(parts.extensions.get().copied().unwrap_or_default())
    }
}

impl PageLoader {
    pub fn new(pages: Router, rules: Arc<RuleIndex>) -> Self {
        Self { pages, rules }
    }

    /// `address` is a path and a query.
    pub fn rule(&self, address: &str) -> Option<&'static Rule> {
        self.rules.find(&Method::GET, address.split('?').next().unwrap_or_default())
    }

    /// `extensions` say who is asking.
    pub async fn load(&self, address: &str, extensions: Extensions) -> Result<Page> {
        let mut request = Request::get(address).body(Body::empty()).map_err(|_| Self::no_such_page())?;
        *request.extensions_mut() = extensions;
        let Ok(mut response) = self.pages.clone().oneshot(request).await;
        let found = response.extensions_mut();
        found.remove().ok_or_else(|| found.remove().unwrap_or_else(Self::no_such_page))
    }

    pub fn no_such_page() -> Error {
        Error::not_found("not_found", "There is no such page. Check its address.")
    }
}
