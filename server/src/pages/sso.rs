//! The browser's part in single sign-on.

use axum::http::{HeaderMap, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use tower_sessions::cookie::{Cookie, SameSite};

use super::entrance::{Browser, local_path};
use crate::app::App;
use crate::error::{Error, Kind, Result};
use crate::identity::oidc::{Provider, flow};
use crate::secret;
use crate::text::cut;
use crate::web::extract::Form;

const LIFE_SECONDS: i64 = 600;

fn provider(app: &App) -> Result<&Provider> {
    app.oidc
        .as_ref()
        .ok_or_else(|| Error::not_found("sso_not_configured", "Single sign-on is not set up. Set Oidc:Issuer."))
}

fn cookie(app: &App, value: String, seconds: i64) -> Cookie<'static> {
    let is_https = app.settings.is_https();
    let cookie =
        Cookie::build((if is_https { "__Host-weir-sso" } else { "weir-sso" }, value)).path("/").http_only(true);
    cookie.secure(is_https).same_site(SameSite::Lax).max_age(time::Duration::seconds(seconds)).build()
}

fn sent_value(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(Cookie::split_parse).flatten().find(|sent| sent.name() == name).map(|sent| sent.value().to_owned())
}

pub async fn begin(app: App, Form(query): Form) -> Result<Response> {
    let seed = format!("{}.{}", secret::random_hex(32)?, hex::encode(local_path(query.text("returnTo"))));
    let destination = flow::begin(&app, provider(&app)?, &seed).await?;
    Ok(([(header::SET_COOKIE, cookie(&app, seed, LIFE_SECONDS).to_string())], Redirect::to(&destination))
        .into_response())
}

pub async fn finish(app: App, browser: Browser, headers: HeaderMap, Form(query): Form) -> Result<Response> {
    let (provider, spent) = (provider(&app)?, cookie(&app, String::new(), 0));
    if query.has("error") {
        tracing::warn!(
            error = cut(query.text("error"), 100),
            description = cut(query.text("error_description"), 300),
            "single sign-on was refused"
        );
        return Err(Error::new(
            Kind::Unauthenticated,
            "sso_refused",
            "The provider did not sign you in. Try again, or ask its administrator.",
        ));
    }
    let seed = sent_value(&headers, spent.name()).unwrap_or_default();
    let user = flow::finish(&app, provider, browser.client, &seed, query.text("state"), query.text("code")).await?;
    browser.sign_in(&user, true).await?;

    let return_to =
        seed.split_once('.').and_then(|(_, path)| String::from_utf8(hex::decode(path).ok()?).ok()).unwrap_or_default();
    Ok((AppendHeaders([(header::SET_COOKIE, spent.to_string())]), Redirect::to(local_path(&return_to))).into_response())
}
