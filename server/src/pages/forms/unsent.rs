//! The layer that keeps what was typed when a form arrives after its sign-in has ended.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use leptos::view;
use weir_app::forms::{Fields, ONCE, Submitted};
use weir_app::pages::account::unsent::UnsentPage;
use weir_edge::BufferBudget;

use super::extract::{action, parse};
use crate::http::layers::sign_in::is_signed_out;
use crate::http::{Arrival, Page};

pub struct Unsent {
    public_origin: Option<String>,
    /// Apart from the other bodies' memory, since anybody can send these.
    buffers: BufferBudget,
}

impl Unsent {
    pub fn new(public_origin: Option<String>) -> Self {
        Self { public_origin, buffers: BufferBudget::new(8 << 20, Duration::from_secs(10)) }
    }
}

pub async fn keep_unsent(State(this): State<Arc<Unsent>>, arrival: Arrival, request: Request, next: Next) -> Response {
    // Or another site could have us offer its own form, one click from being sent.
    if !is_signed_out(&request) || !arrival.is_same_origin(this.public_origin.as_deref(), request.headers()) {
        return next.run(request).await;
    }
    let (head, body) = request.into_parts();
    let body = this.buffers.read(body, arrival.rule.max_body).await;
    let fields: Fields = body.map(|(bytes, _)| parse(&bytes).collect()).unwrap_or_default();
    if fields.get(ONCE).is_none() {
        return next.run(Request::from_parts(head, Body::empty())).await;
    }
    let form = Submitted { action: action(&head), fields, fault: None };
    (StatusCode::UNAUTHORIZED, Page::new(move || view! { <UnsentPage form=&form/> })).into_response()
}
