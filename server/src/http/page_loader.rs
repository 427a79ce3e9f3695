//! Loads a page from within Weir: for a circuit, and for a form whose page is shown again.

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::response::Response;
use tower::ServiceExt;
use weir_app::Region;

use super::Rule;
use crate::error::{Error, Result};
use crate::rights::{Caller, Operator};

/// Whom a page is being loaded for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Browser,
    Circuit,
}

/// What a page's response carries for a circuit, in place of a document.
#[derive(Clone)]
pub struct Regions(pub Vec<Region>);

/// A router of the pages alone, each with its own handler and check of rights, and with no limiter.
/// Each path also answers `OPTIONS`, with its [`Rule`] as an extension.
#[derive(Clone)]
pub struct PageLoader(pub Router);

impl PageLoader {
    /// `address` is a path and a query.
    pub async fn rule(&self, address: &str) -> Option<&'static Rule> {
        self.send(Method::OPTIONS, address, Request::default()).await.ok()?.extensions_mut().remove()
    }

    /// The extensions of `request` say who is asking.
    pub async fn document(&self, address: &str, request: Request<()>) -> Result<Response> {
        self.send(Method::GET, address, request).await
    }

    pub async fn regions(&self, address: &str, operator: &Operator) -> Result<Vec<Region>> {
        let mut request = Request::default();
        request.extensions_mut().insert(Caller::Operator(operator.clone()));
        request.extensions_mut().insert(Purpose::Circuit);
        let mut response = self.send(Method::GET, address, request).await?;
        response.extensions_mut().remove().map(|Regions(regions)| regions).ok_or_else(Self::no_such_page)
    }

    pub fn no_such_page() -> Error {
        Error::not_found("not_found", "There is no such page. Check its address.")
    }

    async fn send(&self, method: Method, address: &str, mut request: Request<()>) -> Result<Response> {
        *request.method_mut() = method;
        *request.uri_mut() =
            address.parse().ok().filter(|_| address.starts_with('/')).ok_or_else(Self::no_such_page)?;
        let Ok(mut response) = self.0.clone().oneshot(request.map(|()| Body::empty())).await;
        match response.status() {
            StatusCode::OK => Ok(response),
            _ => Err(response.extensions_mut().remove().unwrap_or_else(Self::no_such_page)),
        }
    }
}
