//! The layer that turns a [`Page`] into a document, and an error into a page.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use leptos::prelude::RenderHtml;
use leptos::view;
use weir_app::forms::Submitted;
use weir_app::pages::error::ErrorPage;
use weir_app::{Shell, Viewer, Viewing};
use weir_edge::Clock;
use weir_model::Timestamp;

use super::forms::{Done, ShownAgain};
use crate::error::{Error, Result};
use crate::http::layers::sign_in::signed_in;
use crate::http::{Access, Arrival, Page, assets, sub_path};
use crate::secret;
use crate::settings::Settings;

pub async fn render(
    State(clock): State<Clock>,
    State(settings): State<Arc<Settings>>,
    arrival: Arrival,
    request: Request,
    next: Next,
) -> Response {
    let viewer =
        signed_in(&request).map(|operator| Viewer { email: operator.email.clone(), reach: operator.reach.clone() });
    let as_forwarded = arrival.origin_as_forwarded(request.headers());
    let origins = Vec::from_iter(settings.server.public_origin().into_iter().chain(as_forwarded.as_deref())).join(" ");
    let mut shell = Shell {
        viewer,
        origins,
        has_bridges: !settings.bridges.is_empty(),
        assets_version: &assets::VERSION,
        ..Shell::default()
    };
    let uri = request.uri().clone();
    let (mut head, body) = next.run(request).await.into_parts();

    let error = head.extensions.get::<Error>();
    let mut submitted = None;
    let page = match (head.extensions.get::<Page>(), error) {
        (None, None) => return Response::from_parts(head, body),
        (None, Some(error)) => error_page(head.status, error, arrival),
        (Some(page), _) => {
            // The sign-in page stands alone, even for someone who is signed in.
            shell.viewer.take_if(|_| arrival.rule.access == Access::Public);
            shell.error = error.map(|error| error.detail.clone());
            match head.extensions.get::<ShownAgain>().cloned() {
                Some(again) => {
                    shell.address = again.address;
                    shell.news = again.done.map(Done::news);
                    submitted = again.submitted;
                }
                None => describe_address(&mut shell, &uri),
            }
            page.clone()
        }
    };
    let viewing =
        Viewing { reach: shell.viewer.as_ref().map(|viewer| viewer.reach.clone()), now: Timestamp(clock.unix_ms()) };
    match html(viewing, shell, submitted, page).await {
        Ok(html) => {
            head.headers.remove(header::CONTENT_LENGTH);
            head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
            Response::from_parts(head, sub_path::put_on_links(settings.server.base_path(), html).into())
        }
        Err(error) => error.into_response(),
    }
}

fn describe_address(shell: &mut Shell, uri: &axum::http::Uri) {
    shell.address = uri.path_and_query().map_or("/", |address| address.as_str()).to_owned();
    let mut query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    shell.news =
        query.find(|(name, _)| name == Done::PARAMETER).and_then(|(_, key)| Done::from_key(&key)).map(Done::news);
}

fn error_page(status: StatusCode, error: &Error, arrival: Arrival) -> Page {
    let status = status.canonical_reason().unwrap_or_default();
    let detail = error.detail.clone();
    Page::new(move || view! { <ErrorPage status detail=&detail request_id=arrival.id.as_str()/> })
}

async fn html(viewing: Viewing, shell: Shell, submitted: Option<Submitted>, page: Page) -> Result<String> {
    let shell = Shell { once: secret::random_hex(16)?, ..shell };
    // Not the stock handlers, which append inline scripts that our content security policy forbids.
    let rendering = leptos_axum::handle_response_inner(
        || (),
        move || weir_app::document(viewing, shell, submitted, || page.view()),
        Request::new(Body::empty()),
        |view, _, _| Box::pin(async move { Box::pin(futures_util::stream::iter([view.to_html()])) as _ }),
    );
    // Whole, so that it has a length, and the edge's permit covers all of the rendering.
    let html = axum::body::to_bytes(rendering.await.into_body(), usize::MAX).await.map_err(Error::internal)?;
    String::from_utf8(html.into()).map_err(Error::internal)
}
