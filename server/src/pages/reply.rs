//! Pages as responses.

use axum::body::Body;
use axum::http::{HeaderValue, Request, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use leptos::prelude::RenderHtml;
use weir_app::{Page, Shell, Viewer};

use crate::error::{Error, Result};
use crate::identity::Operator;
use crate::web::Arrival;
use crate::web::{assets, problem};

/// What a form has just done. A redirect carries only its key, so a link cannot put words on a page.
#[derive(Clone, Copy)]
pub struct Done(&'static str, &'static str);

impl Done {
    pub const QUIETLY: Self = Self("", "");
    pub const SAVED: Self = Self("saved", "Saved.");
    pub const RESUBMITTED: Self = Self("resubmitted", "Resubmitted.");
    pub const SKIPPED: Self = Self("skipped", "Skipped.");
    pub const REVOKED: Self = Self("revoked", "Revoked.");
    pub const SENT: Self = Self("sent", "A test event is waiting for the agent.");
    pub const PURGED: Self = Self("purged", "Purged.");
    pub const PASSWORD: Self = Self("password", "Your password is set, and any other sign-ins have ended.");
    const SHOWN: [Self; 7] =
        [Self::SAVED, Self::RESUBMITTED, Self::SKIPPED, Self::REVOKED, Self::SENT, Self::PURGED, Self::PASSWORD];

    pub fn at(self, path: &str) -> Response {
        Redirect::to(&weir_app::links::with_query(path, &[("done", self.0)])).into_response()
    }
}

pub struct Reply {
    shell: Shell,
    status: StatusCode,
}

impl Reply {
    pub fn anonymous(address: &str) -> Self {
        let mut shell = Shell { address: address.to_owned(), assets_version: &assets::VERSION, ..Shell::default() };
        for (name, value) in url::form_urlencoded::parse(address.split_once('?').unwrap_or_default().1.as_bytes()) {
            match &*name {
                "done" => shell.done = Done::SHOWN.iter().find(|done| done.0 == value).map(|done| done.1),
                "q" | "text" => shell.search = value.into_owned(),
                _ => {}
            }
        }
        Self { shell, status: StatusCode::OK }
    }

    pub fn to(operator: &Operator, address: &str) -> Self {
        let mut reply = Self::anonymous(address);
        reply.shell.viewer = Some(Viewer { email: operator.email.clone(), role: operator.role });
        reply
    }

    /// Shows an error above the form that led to it. An error that the form cannot put right is passed on.
    pub fn correcting(self, error: Error) -> Result<Self> {
        if error.is_correctable() { Ok(self.failing(error)) } else { Err(error) }
    }

    pub fn failing(mut self, error: Error) -> Self {
        self.status = problem::status(&error);
        self.shell.error = Some(error.detail);
        self
    }

    pub async fn page(self, page: Page) -> Response {
        let Self { shell, status } = self;
        // Not the stock handlers, which append inline scripts that our content security policy forbids.
        let rendering = leptos_axum::handle_response_inner(
            || (),
            move || weir_app::document(shell, page),
            Request::new(Body::empty()),
            |view, _, _| Box::pin(async move { Box::pin(futures_util::stream::iter([view.to_html()])) as _ }),
        );
        // Whole, so that it has a length, and the edge's permit covers all of the rendering.
        match axum::body::to_bytes(rendering.await.into_body(), usize::MAX).await {
            Ok(html) => (status, axum::response::Html(html)).into_response(),
            Err(error) => Error::internal(error).into_response(),
        }
    }
}

/// Replaces a problem's JSON with a page, and keeps its status and headers.
pub async fn error_page(response: Response, error: Error, operator: Option<&Operator>, arrival: &Arrival) -> Response {
    let (mut parts, _) = response.into_parts();
    let reply = operator.map_or_else(|| Reply::anonymous(""), |operator| Reply::to(operator, ""));
    let title = parts.status.canonical_reason().unwrap_or_default();
    let page = reply.page(weir_app::pages::error::page(title, &error.detail, arrival.id.as_str())).await;
    parts.headers.remove(header::CONTENT_LENGTH);
    parts.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
    Response::from_parts(parts, page.into_body())
}
