//! The layer around every form's handler. It reads the fields, has the handler act [`once`], and turns its [`Outcome`]
//! into a response. After an error it shows the form's page again, with what was typed.

mod ask_again;
mod extract;
mod once;
mod outcome;
mod unsent;

use std::sync::Arc;

pub use ask_again::ask_again;
use axum::extract::{RawPathParams, Request};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, RequestPartsExt};
pub use extract::{Form, as_typed};
pub use outcome::{Done, Outcome, Shown};
pub use unsent::keep_unsent;
use weir_app::forms::{Fault, Fields, Submitted};
use weir_app::links;

use super::account::Browser;
use super::errors::with_page;
use super::render::AfterForm;
use crate::error::{Error, Result};
use crate::http::PageLoader;
use crate::repeats::Repeats;

#[derive(Clone)]
pub struct FormRoute {
    /// The path of the page that the form stands on, with its parameters still to be filled in.
    pub page: &'static str,
    pub loader: PageLoader,
    pub repeats: Arc<Repeats>,
}

/// One form that was sent.
struct Submission {
    submitted: Submitted,
    /// The request for a page that follows it, which says who sent it and has its fields.
    request: Request<()>,
    loader: PageLoader,
}

pub async fn submit(
    Extension(route): Extension<FormRoute>,
    browser: Browser,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    let fields = extract::posted_fields(&head, body).await?;
    let own_page = fill(route.page, head.extract::<RawPathParams>().await.ok(), &fields);
    head.extensions.insert(fields.clone());
    let submission = Submission {
        submitted: Submitted { action: extract::action(&head), fields, fault: None },
        request: extract::for_page(&head),
        loader: route.loader,
    };

    let request = Request::from_parts(head, Default::default());
    let mut response = once::run(&route.repeats, &submission.submitted, request, next).await.into_response();
    if let Some(outcome) = response.extensions_mut().remove::<Outcome>() {
        return submission.follow(outcome, &browser).await;
    }
    if let Some(Error { field, detail, .. }) = response.extensions().get::<Error>().cloned() {
        // If the page cannot be loaded either, the error stands alone.
        if let Ok(page) = submission.show_again(&own_page, field, detail).await {
            return Ok(with_page(response, page));
        }
    }
    Ok(response)
}

/// For a browser that loads a form's own address, as after an error: it goes to the page that the form stands on.
pub async fn back_to(page: &'static str, request: Request) -> Redirect {
    let (mut head, _) = request.into_parts();
    let fields = extract::query(&head).collect();
    Redirect::to(&fill(page, head.extract::<RawPathParams>().await.ok(), &fields))
}

impl Submission {
    async fn follow(mut self, outcome: Outcome, browser: &Browser) -> Result<Response> {
        let Outcome { address, done, shown, sign_in } = outcome;
        let cookie = match sign_in {
            Some(sign_in) => browser.sign_in(sign_in.user_id, sign_in.stage, Default::default()).await?,
            None => None,
        };
        let Some(shown) = shown else {
            return Ok(
                (cookie, Redirect::to(&done.map_or(address.clone(), |done| done.told_at(&address)))).into_response()
            );
        };
        let submitted = shown.is_preview().then_some(self.submitted);
        self.request.extensions_mut().insert(shown);
        self.request.extensions_mut().insert(AfterForm { done, submitted, error: None });
        self.loader.document(&address, self.request).await
    }

    async fn show_again(mut self, address: &str, field: Option<&'static str>, detail: String) -> Result<Response> {
        let fault = field.map(|field| Fault { field, detail: detail.clone() });
        let submitted = Some(Submitted { fault, ..self.submitted });
        self.request.extensions_mut().insert(AfterForm { done: None, error: Some(detail), submitted });
        self.loader.document(address, self.request).await
    }
}

/// Fills in a path's parameters, from the form's own path or else from its fields. It ends where one is missing.
fn fill(path: &str, parameters: Option<RawPathParams>, fields: &Fields) -> String {
    let value_of = |name: &str| {
        let own = parameters.iter().flatten().find(|(own, _)| *own == name).map(|(_, value)| value);
        own.or(fields.get(name))
    };
    let segments = path.split('/').map_while(|segment| match segment.strip_prefix('{') {
        Some(name) => value_of(name.trim_end_matches('}')).map(|value| links::escape(value).to_string()),
        None => Some(segment.to_owned()),
    });
    Vec::from_iter(segments).join("/")
}
