//! Says who the client is.

use axum::http::{HeaderMap, HeaderValue, header};
use tokio::time::Instant;
use weir_edge::{Client, Peer};

use super::extract::header_text;
use crate::app::App;
use crate::logging::RequestId;

/// What is known of every request.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub id: RequestId,
    pub at: Instant,
    pub client: Client,
    pub is_https: bool,
}

impl Arrival {
    pub fn of(app: &App, peer: Peer, headers: &mut HeaderMap) -> Self {
        let client = app.settings.limits.trust.resolve(Some(peer.0.ip()), headers);
        if !client.via_trusted_proxy && headers.keys().any(|name| name.as_str().starts_with("x-forwarded-")) {
            app.limits.note_untrusted_forwarding();
        }
        // The checks of `Origin` compare it with `Host`, which a proxy may have replaced with its own.
        if let Some(Ok(host)) = client.forwarded(headers, "x-forwarded-host").map(HeaderValue::from_str) {
            headers.insert(header::HOST, host);
        }
        let is_https = app.settings.is_https()
            || client.forwarded(headers, "x-forwarded-proto").is_some_and(|it| it.eq_ignore_ascii_case("https"));
        Self { id: RequestId::random(), at: Instant::now(), client, is_https }
    }

    /// For WebSockets, whose handshake is a GET and so passes the cross-site layer.
    pub fn is_same_origin(&self, app: &App, headers: &HeaderMap) -> bool {
        let Some(origin) = header_text(headers, header::ORIGIN) else { return false };
        let own = header_text(headers, header::HOST)
            .map(|host| format!("{}://{host}", if self.is_https { "https" } else { "http" }));
        own.iter().chain(&app.settings.public_url).any(|own| own.eq_ignore_ascii_case(origin))
    }
}
