//! The outermost layer. It works out each request's [`Arrival`], refuses a flood of strangers there and then, and
//! finishes every answer.
//!
//! A flood brings no cookie, so the edge can decide on it at once. This is written out, and not a `from_fn`, so that
//! such a refusal routes nothing, clones no service and boxes no future, and any other request boxes one.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::Either;
use tokio::time::Instant;
use tower::{Layer, Service, ServiceExt};
use weir_edge::{Answer, Peer};

use super::edge::EarlyPass;
use crate::http::security_headers::secure;
use crate::http::{Arrival, Class, Observer, Rule, RuleIndex, asks_for_html, refusal_page, sub_path};
use crate::limits::Limits;
use crate::logging::{REQUEST_ID, RequestId};
use crate::settings::Settings;

#[derive(Clone)]
pub struct ReceptionLayer(Arc<Shared>);

#[derive(Clone)]
pub struct Reception<S> {
    shared: Arc<Shared>,
    inner: S,
}

struct Shared {
    rules: Arc<RuleIndex>,
    settings: Arc<Settings>,
    limits: Arc<Limits>,
    observer: Observer,
}

impl ReceptionLayer {
    pub fn new(rules: Arc<RuleIndex>, settings: Arc<Settings>, limits: Arc<Limits>, observer: Observer) -> Self {
        Self(Arc::new(Shared { rules, settings, limits, observer }))
    }
}

impl<S> Layer<S> for ReceptionLayer {
    type Service = Reception<S>;

    fn layer(&self, inner: S) -> Reception<S> {
        Reception { shared: self.0.clone(), inner }
    }
}

impl<S> Reception<S>
where
    S: Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone + Send + 'static,
{
    /// The peer comes beside the request, since an extension would cost each refusal an allocation.
    pub fn answer(&self, mut request: Request, peer: Peer) -> impl Future<Output = Answer> + Send + use<S> {
        let Shared { rules, limits, observer, settings } = &*self.shared;
        let base = settings.server.base_path();
        sub_path::take_off(base, request.uri_mut());
        let Some(rule) = rules.find(request.method(), request.uri().path()) else {
            // Scanners ask for thousands of files, so those get a bare 404 that renders nothing and spends nothing.
            return Either::Left(ready(StatusCode::NOT_FOUND.into_response().into()));
        };
        let arrival = self.shared.arrival(rule, peer, request.headers_mut());
        if rule.class == Class::Browser && !request.headers().contains_key(header::COOKIE) {
            match REQUEST_ID.sync_scope(arrival.id, || limits.gate.admit(&arrival.client, None)) {
                Ok(pass) => request.extensions_mut().insert(EarlyPass(Arc::new(pass))),
                Err(refusal) => {
                    let mut response = refusal.into_response();
                    if asks_for_html(request.headers()) {
                        refusal_page::put_in(&mut response, &refusal.to_string(), base, limits);
                    }
                    let response = observer.finish(&arrival, response);
                    return Either::Left(ready(Answer { response, is_unwelcome: true }));
                }
            };
        }
        request.extensions_mut().insert(arrival);
        let wants_a_page = rule.is_page() && asks_for_html(request.headers());
        let answering = self.inner.clone().oneshot(request);
        let shared = self.shared.clone();
        let finishing = async move {
            let Ok(response) = answering.await;
            shared.finish(&arrival, wants_a_page, response).await
        };
        Either::Right(REQUEST_ID.scope(arrival.id, finishing).boxed())
    }
}

impl Shared {
    async fn finish(&self, arrival: &Arrival, wants_a_page: bool, mut response: Response) -> Answer {
        let base = self.settings.server.base_path();
        let is_refusal = response.status() == StatusCode::TOO_MANY_REQUESTS;
        let is_unwelcome = is_refusal && arrival.rule.class == Class::Browser;
        // A refusal needs no headers: it is a line of our own plain text, which no cache may keep (RFC 6585).
        if !is_refusal {
            sub_path::put_on_redirect(base, response.headers_mut());
            secure(&mut response, arrival);
        } else if is_unwelcome && wants_a_page {
            let sentence = take_text(&mut response).await;
            refusal_page::put_in(&mut response, &sentence, base, &self.limits);
        }
        self.observer.log(arrival, &response);
        Answer { response: self.observer.finish(arrival, response), is_unwelcome }
    }

    fn arrival(&self, rule: &'static Rule, peer: Peer, headers: &mut HeaderMap) -> Arrival {
        let client = self.settings.limits.trust.resolve(Some(peer.0.ip()), headers);
        if !client.via_trusted_proxy && headers.keys().any(|name| name.as_str().starts_with("x-forwarded-")) {
            self.limits.note_untrusted_forwarding();
        }
        // The checks of `Origin` compare it with `Host`, which a proxy may have replaced with its own.
        if let Some(Ok(host)) = client.forwarded(headers, "x-forwarded-host").map(HeaderValue::from_str) {
            headers.insert(header::HOST, host);
        }
        let is_https = self.settings.server.is_https()
            || client.forwarded(headers, "x-forwarded-proto").is_some_and(|it| it.eq_ignore_ascii_case("https"));
        Arrival { id: RequestId::random(), at: Instant::now(), client, peer: peer.0.ip(), is_https, rule }
    }
}

async fn take_text(response: &mut Response) -> String {
    let body = axum::body::to_bytes(std::mem::take(response.body_mut()), usize::MAX).await;
    String::from_utf8_lossy(&body.unwrap_or_default()).into_owned()
}
