//! The code flow with PKCE. The browser holds one seed in a cookie, and the state, the nonce and the
//! verifier all follow from it, so an anonymous visitor makes the server store nothing.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde::Deserialize;
use weir_edge::Client;
use weir_model::User;

use super::provider::{TIMEOUT, failed};
use super::{Claims, Provider, known_user, no_role, provision, rejected};
use crate::app::App;
use crate::error::{Error, Kind, Result};
use crate::outbound;
use crate::secret;

fn derive(app: &App, purpose: &str, seed: &str) -> String {
    BASE64.encode(secret::hmac(&app.signing_key, &format!("oidc {purpose} {seed}")))
}

fn redirect_uri(app: &App) -> String {
    format!("{}/account/sso/callback", app.settings.base_url())
}

/// Where to send the browser.
pub async fn begin(app: &App, provider: &Provider, seed: &str) -> Result<String> {
    let metadata = provider.metadata(app, |_| true).await?;
    let challenge =
        BASE64.encode(ring::digest::digest(&ring::digest::SHA256, derive(app, "verifier", seed).as_bytes()));
    let query = [
        ("response_type", "code"),
        ("client_id", &provider.settings.client_id),
        ("redirect_uri", &redirect_uri(app)),
        ("scope", &provider.settings.scopes),
        ("state", &derive(app, "state", seed)),
        ("nonce", &derive(app, "nonce", seed)),
        ("code_challenge", &challenge),
        ("code_challenge_method", "S256"),
    ];
    url::Url::parse_with_params(&metadata.authorization_endpoint, query)
        .map(Into::into)
        .map_err(|error| failed(error.to_string()))
}

pub async fn finish(
    app: &App,
    provider: &Provider,
    client: Client,
    seed: &str,
    state: &str,
    code: &str,
) -> Result<User> {
    #[derive(Deserialize)]
    struct Tokens {
        id_token: String,
        access_token: Option<String>,
    }
    if seed.is_empty() || !secret::equal(state, &derive(app, "state", seed)) {
        return Err(Error::new(
            Kind::Unauthenticated,
            "sso_state",
            "This sign-in did not start in this browser, or took too long. Start again.",
        ));
    }
    let (settings, metadata) = (&provider.settings, provider.metadata(app, |_| true).await?);
    let http = outbound::client(TIMEOUT).map_err(failed)?;
    let (verifier, redirect_uri) = (derive(app, "verifier", seed), redirect_uri(app));
    let form = [
        ("grant_type", "authorization_code"),
        ("code", code),
        ("redirect_uri", &redirect_uri),
        ("code_verifier", &verifier),
        ("client_id", &settings.client_id),
    ];
    let mut request = http.post(&metadata.token_endpoint).form(&form);
    if !settings.client_secret.is_empty() {
        let encoded = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        request = request.basic_auth(encoded(&settings.client_id), Some(encoded(&settings.client_secret)));
    }
    let tokens: Tokens = outbound::json(request).await.map_err(|why| failed(format!("redeeming the code: {why}")))?;

    let mut claims = provider.verify(app, &tokens.id_token, &settings.client_id).await?;
    if claims.text(&["nonce"]) != Some(&derive(app, "nonce", seed))
        || claims.text(&["azp"]).is_some_and(|azp| azp != settings.client_id)
    {
        return Err(rejected("it belongs to another sign-in"));
    }
    // A provider may keep the email and the roles for its userinfo endpoint.
    let is_sparse = claims.text(&["email"]).is_none() || claims.list(&settings.role_claim).is_empty();
    if let (true, Some(endpoint), Some(token)) = (is_sparse, &metadata.userinfo_endpoint, &tokens.access_token)
        && let Ok(mut more) = outbound::json::<Claims>(http.get(endpoint).bearer_auth(token)).await
        && more.text(&["sub"]) == claims.text(&["sub"])
    {
        more.0.extend(claims.0);
        claims = more;
    }
    known_user(app, provider, &claims).await?;
    provision(app, provider, &claims, claims.role(settings).ok_or_else(no_role)?, Some(client)).await
}
