use axum::extract::FromRequestParts;
use axum::http::header;
use axum::http::request::Parts;
use tower_sessions::Session;
use weir_edge::Client;

use crate::accounts::{SignIns, Stage};
use crate::error::{Error, Result};
use crate::http::Arrival;
use crate::http::extract::header_text;

/// A browser that may be about to get a sign-in, or to give one up.
pub struct Browser {
    pub client: Client,
    session: Session,
    user_agent: String,
}

impl Browser {
    pub async fn sign_in(&self, user_id: &str, stage: Stage) -> Result<()> {
        SignIns::start(&self.session, user_id, stage, self.client, &self.user_agent).await
    }

    pub async fn sign_out(&self) -> Result<()> {
        Ok(self.session.flush().await?)
    }
}

impl<S: Sync> FromRequestParts<S> for Browser {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        Ok(Self {
            client: Arrival::from_request_parts(parts, state).await?.client,
            session: parts.extensions.get().cloned().ok_or_else(|| Error::internal("a browser has no session"))?,
            user_agent: header_text(&parts.headers, header::USER_AGENT).unwrap_or_default().to_owned(),
        })
    }
}

/// Browsers read `//host` and `/\host` as other sites, and ignore tabs and newlines in them.
pub fn local_path(asked: &str) -> &str {
    let is_plain = asked.len() <= 2_000 && asked.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && asked.starts_with('/') && !asked.starts_with("//") { asked } else { "/" }
}
