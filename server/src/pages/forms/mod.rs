//! The layer around every form's handler. It reads the fields, and turns the handler's [`Outcome`] into a response.
//! After an error it shows the form's page again, with what was typed.

mod extract;
mod outcome;

use axum::extract::{RawPathParams, Request, State};
use axum::http::Extensions;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, RequestPartsExt};
pub use extract::Form;
pub use outcome::{Done, Outcome, Shown};
use weir_app::forms::{Fields, Submitted};
use weir_app::links;

use crate::error::{Error, Result};
use crate::http::PageLoader;

#[derive(Clone)]
pub struct FormRoute {
    /// The path of the page that the form stands on, with its parameters still to be filled in.
    pub page: &'static str,
    pub loader: PageLoader,
}

/// Marks a page that answers a form, and so is not at the request's own address.
#[derive(Clone)]
pub struct ShownAgain {
    pub address: String,
    pub submitted: Option<Submitted>,
}

/// One form that was sent.
struct Submission {
    submitted: Submitted,
    /// Who sent it, and its fields.
    extensions: Extensions,
    loader: PageLoader,
}

pub async fn submit(State(route): State<FormRoute>, request: Request, next: Next) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    let fields = extract::posted_fields(&head, body).await?;
    let own_page = fill(route.page, head.extract::<RawPathParams>().await.ok(), &fields);
    head.extensions.insert(fields.clone());
    let submission = Submission {
        submitted: Submitted { action: head.uri.path().to_owned(), fields },
        extensions: extract::for_page(&head.extensions),
        loader: route.loader,
    };

    let mut response = next.run(Request::from_parts(head, Default::default())).await;
    if let Some(outcome) = response.extensions_mut().remove::<Outcome>() {
        return submission.follow(outcome).await;
    }
    if response.extensions().get::<Error>().is_some() {
        submission.show_again(own_page, &mut response).await;
    }
    Ok(response)
}

impl Submission {
    async fn follow(mut self, outcome: Outcome) -> Result<Response> {
        let Outcome { address, done, shown } = outcome;
        let Some(shown) = shown else {
            return Ok(
                Redirect::to(&links::with_query(&address, &[("done", done.map_or("", Done::key))])).into_response()
            );
        };
        let submitted = shown.is_preview().then_some(self.submitted);
        self.extensions.insert(shown);
        let page = self.loader.load(&address, self.extensions).await?;
        Ok((Extension(ShownAgain { address, submitted }), page).into_response())
    }

    /// If the page cannot be loaded either, the error stands alone.
    async fn show_again(self, address: String, refusal: &mut Response) {
        if let Ok(page) = self.loader.load(&address, self.extensions).await {
            refusal.extensions_mut().insert(page);
            refusal.extensions_mut().insert(ShownAgain { address, submitted: Some(self.submitted) });
        }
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
