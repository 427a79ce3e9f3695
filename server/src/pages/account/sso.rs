//! The browser's part in single sign-on.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect};
use serde::Deserialize;
use tower_sessions::cookie::{Cookie, SameSite};
use weir_app::pages::account::entrance::Destination;

use super::browser::{Browser, local_path};
use crate::accounts::{SingleSignOn, Stage};
use crate::error::{Error, Kind, Result};
use crate::http::extract::Query;
use crate::pages::forms::Form;
use crate::secret;
use crate::settings::Settings;
use crate::text::cut;

const LIFE_SECONDS: i64 = 600;

/// What the provider sends the browser back with.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Callback {
    state: String,
    code: String,
    error: String,
    error_description: String,
}

pub async fn begin(
    State(provider): State<Option<Arc<SingleSignOn>>>,
    State(settings): State<Arc<Settings>>,
    Form(destination): Form<Destination>,
) -> Result<impl IntoResponse> {
    let seed = format!("{}.{}", secret::random_hex(32)?, hex::encode(local_path(&destination.return_to)));
    let at_provider = provider.ok_or_else(not_set_up)?.begin(&seed).await?;
    let cookie = seed_cookie(&settings, seed, LIFE_SECONDS);
    Ok(([(header::SET_COOKIE, cookie.to_string())], Redirect::to(&at_provider)))
}

pub async fn finish(
    State(provider): State<Option<Arc<SingleSignOn>>>,
    State(settings): State<Arc<Settings>>,
    browser: Browser,
    headers: HeaderMap,
    Query(callback): Query<Callback>,
) -> Result<impl IntoResponse> {
    let provider = provider.ok_or_else(not_set_up)?;
    if !callback.error.is_empty() {
        let description = cut(&callback.error_description, 300);
        tracing::warn!(error = cut(&callback.error, 100), description, "single sign-on was refused");
        let detail = "The provider did not sign you in. Try again, or ask its administrator.";
        return Err(Error::new(Kind::Unauthenticated, "sso_refused", detail));
    }
    let spent = seed_cookie(&settings, String::new(), 0);
    let seed = sent_value(&headers, spent.name()).unwrap_or_default();
    let user = provider.finish(browser.client, &seed, &callback.state, &callback.code).await?;
    browser.sign_in(&user.id, Stage::Complete).await?;

    let return_to = seed.split_once('.').and_then(|(_, path)| String::from_utf8(hex::decode(path).ok()?).ok());
    let onward = Redirect::to(local_path(&return_to.unwrap_or_default()));
    Ok((AppendHeaders([(header::SET_COOKIE, spent.to_string())]), onward))
}

fn not_set_up() -> Error {
    Error::not_found("sso_not_configured", "Single sign-on is not set up. Set Oidc:Issuer.")
}

fn seed_cookie(settings: &Settings, value: String, seconds: i64) -> Cookie<'static> {
    let is_https = settings.is_https();
    let name = if is_https { "__Host-weir-sso" } else { "weir-sso" };
    let cookie = Cookie::build((name, value)).path("/").http_only(true).secure(is_https);
    cookie.same_site(SameSite::Lax).max_age(time::Duration::seconds(seconds)).build()
}

fn sent_value(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(Cookie::split_parse).flatten().find(|sent| sent.name() == name).map(|sent| sent.value().to_owned())
}
