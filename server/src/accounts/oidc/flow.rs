//! The code flow with PKCE. The browser holds one seed in a cookie, and the state, the nonce and the
//! verifier all follow from it, so an anonymous visitor makes the server store nothing.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde::Deserialize;
use weir_edge::Client;
use weir_model::{ProviderSession, User};

use super::provider::{Metadata, TIMEOUT, failed};
use super::{Claims, SingleSignOn, rejected};
use crate::error::{Error, Kind, Result};
use crate::outbound;
use crate::secret;

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: Option<String>,
}

impl SingleSignOn {
    /// Where to send the browser. With `asks_again`, the provider's own session is not enough.
    pub async fn begin(&self, seed: &str, asks_again: bool) -> Result<String> {
        let settings = &self.provider.settings;
        let metadata = self.provider.metadata(|_| true).await?;
        let challenge = ring::digest::digest(&ring::digest::SHA256, self.derive("verifier", seed).as_bytes());
        let query = [
            ("response_type", "code"),
            ("client_id", &settings.client_id),
            ("redirect_uri", &self.redirect_uri()),
            ("scope", &settings.scopes),
            ("state", &self.derive("state", seed)),
            ("nonce", &self.derive("nonce", seed)),
            ("code_challenge", &BASE64.encode(challenge)),
            ("code_challenge_method", "S256"),
        ];
        let query = query.into_iter().chain(asks_again.then_some(("prompt", "login")));
        let destination = url::Url::parse_with_params(&metadata.authorization_endpoint, query);
        destination.map(Into::into).map_err(failed)
    }

    pub async fn finish(&self, client: Client, seed: &str, state: &str, code: &str) -> Result<(User, ProviderSession)> {
        if seed.is_empty() || !secret::equal(state, &self.derive("state", seed)) {
            let detail = "This sign-in did not start in this browser, or took too long. Start again.";
            return Err(Error::new(Kind::Unauthenticated, "sso_state", detail));
        }
        let settings = &self.provider.settings;
        let metadata = self.provider.metadata(|_| true).await?;
        let http = outbound::client(TIMEOUT).map_err(failed)?;
        let tokens = self.redeem(&http, &metadata, seed, code).await?;

        let mut claims = self.provider.verify(&tokens.id_token, &settings.client_id).await?;
        if claims.text(&["nonce"]) != Some(&self.derive("nonce", seed))
            || claims.text(&["azp"]).is_some_and(|party| party != settings.client_id)
        {
            return Err(rejected("it belongs to another sign-in"));
        }
        // A provider may keep the email and the roles for its userinfo endpoint.
        if (claims.text(&["email"]).is_none() || claims.list(&settings.role_claim).is_empty())
            && let Some(endpoint) = &metadata.userinfo_endpoint
            && let Some(token) = &tokens.access_token
            && let Ok(mut more) = outbound::json::<Claims>(http.get(endpoint).bearer_auth(token)).await
            && more.text(&["sub"]) == claims.text(&["sub"])
        {
            more.0.extend(claims.0);
            claims = more;
        }
        Ok((self.sign_in(&claims, client).await?, claims.session()))
    }

    async fn redeem(&self, http: &reqwest::Client, metadata: &Metadata, seed: &str, code: &str) -> Result<Tokens> {
        let settings = &self.provider.settings;
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.redirect_uri()),
            ("code_verifier", &self.derive("verifier", seed)),
        ];
        let request = http.post(&metadata.token_endpoint);
        // Okta refuses a client that names itself in both ways.
        let request = if settings.client_secret.is_empty() {
            request.form(&[&form[..], &[("client_id", &settings.client_id)]].concat())
        } else {
            let encoded = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
            request.form(&form).basic_auth(encoded(&settings.client_id), Some(encoded(&settings.client_secret)))
        };
        outbound::json(request).await.map_err(|why| failed(format!("redeeming the code: {why}")))
    }

    fn derive(&self, purpose: &str, seed: &str) -> String {
        BASE64.encode(self.signing_key.sign(&format!("oidc {purpose} {seed}")))
    }

    fn redirect_uri(&self) -> String {
        format!("{}/account/sso/callback", self.base_url)
    }
}
