//! Against a stand-in provider, which can be made to misbehave. `tests/browser` uses a real one.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};

use crate::harness::*;

fn new_key() -> EcdsaKeyPair {
    let random = ring::rand::SystemRandom::new();
    EcdsaKeyPair::from_pkcs8(&ES256, EcdsaKeyPair::generate_pkcs8(&ES256, &random).unwrap().as_ref(), &random).unwrap()
}

fn sign(key: &EcdsaKeyPair, claims: &Value) -> String {
    let signed = format!("{}.{}", BASE64.encode(r#"{"alg":"ES256","kid":"k"}"#), BASE64.encode(claims.to_string()));
    format!("{signed}.{}", BASE64.encode(key.sign(&ring::rand::SystemRandom::new(), signed.as_bytes()).unwrap()))
}

/// A provider, and a server that trusts it.
struct Federation {
    app: TestApp,
    provider: Mock,
    key: EcdsaKeyPair,
}

impl Federation {
    async fn start() -> Self {
        let provider = Mock::start().await;
        let url = &provider.url;
        let endpoints = json!({
            "issuer": url,
            "authorization_endpoint": format!("{url}/auth"),
            "token_endpoint": format!("{url}/token"),
            "jwks_uri": format!("{url}/keys"),
        });
        provider.reply("/.well-known/openid-configuration", endpoints);
        let key = new_key();
        let (x, y) = key.public_key().as_ref()[1..].split_at(32);
        let public_key = json!({"kty": "EC", "crv": "P-256", "kid": "k", "x": BASE64.encode(x), "y": BASE64.encode(y)});
        provider.reply("/keys", json!({"keys": [public_key]}));
        let settings = [
            ("Oidc__Issuer", url.as_str()),
            ("Oidc__ClientId", "weir"),
            ("Oidc__RoleClaim", "realm_access.roles"),
            ("Mcp__Enabled", "true"),
        ];
        let app = TestApp::with(&settings).await;
        Self { app, provider, key }
    }

    /// Sound claims, with each of `changes` laid over them.
    fn claims(&self, changes: &[Value]) -> Value {
        let mut claims = json!({
            "iss": self.provider.url,
            "sub": "s1",
            "exp": self.app.now().0 / 1000 + 60,
            "email": "owner@example.com",
            "realm_access": {"roles": ["reader"]},
        });
        for change in changes {
            claims.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        }
        claims
    }

    fn bad_changes(&self) -> [Value; 3] {
        let expired = json!({"exp": self.app.now().0 / 1000 - 120});
        [expired, json!({"aud": "another"}), json!({"iss": "https://example.net"})]
    }

    /// Returns the answer to the callback, which must first be refused to a browser that did not begin the sign-in.
    async fn sign_in(&self, key: &EcdsaKeyPair, change: Value) -> Answer {
        let sent = self.app.anonymous().get("/account/sso?returnTo=/failures").await;
        let asked = sent.header("location");
        let for_this_sign_in = json!({"aud": "weir", "nonce": between(asked, "nonce=", "&")});
        let id_token = sign(key, &self.claims(&[for_this_sign_in, change]));
        self.provider.reply("/token", json!({"id_token": id_token}));
        let callback = format!("/account/sso/callback?code=c&state={}", between(asked, "state=", "&"));
        self.app.anonymous().get(&callback).await.is(401);
        self.app.anonymous().with("cookie", &sent.cookie()).get(&callback).await
    }

    /// The holder of an access token for MCP.
    fn assistant(&self, key: &EcdsaKeyPair, change: Value) -> Caller {
        let for_mcp = json!({"aud": format!("{}/mcp", self.app.url), "tid": "t1", "azp": "desk"});
        self.app.anonymous().bearer(&sign(key, &self.claims(&[for_mcp, change])))
    }
}

async fn list_tools(caller: &Caller) -> Answer {
    let caller = caller.with("accept", "application/json, text/event-stream");
    caller.post("/mcp", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})).await
}

#[tokio::test]
async fn an_id_token_with_a_bad_claim_is_refused() {
    let federation = Federation::start().await;
    for change in federation.bad_changes().into_iter().chain([json!({"nonce": "replayed"})]) {
        federation.sign_in(&federation.key, change).await.is(401);
    }
}

#[tokio::test]
async fn an_id_token_signed_with_another_key_is_refused() {
    let federation = Federation::start().await;
    federation.sign_in(&new_key(), json!({})).await.is(401);
}

#[tokio::test]
async fn an_id_token_without_a_role_is_refused() {
    let federation = Federation::start().await;
    federation.sign_in(&federation.key, json!({"realm_access": {}})).await.is(403);
}

#[tokio::test]
async fn a_sound_id_token_leads_back_to_the_page_that_was_asked_for() {
    let federation = Federation::start().await;
    let accepted = federation.sign_in(&federation.key, json!({})).await;
    assert_eq!(accepted.header("location"), "/failures");
}

#[tokio::test]
async fn an_id_token_never_signs_in_as_the_local_user_with_its_email() {
    let federation = Federation::start().await;
    federation.app.user(Owner).await;
    let accepted = federation.sign_in(&federation.key, json!({})).await;
    let browser = federation.app.anonymous().with("cookie", &accepted.cookie());
    browser.get("/").await.is(200);
    browser.get("/admin/users").await.is(403);
}

#[tokio::test]
async fn mcp_points_a_stranger_to_the_provider() {
    let Federation { app, provider, .. } = Federation::start().await;
    let challenge = list_tools(&app.anonymous()).await;
    let metadata_url = between(challenge.is(401).header("www-authenticate"), "resource_metadata=\"", "\"");
    let metadata = app.anonymous().get(metadata_url.strip_prefix(&app.url).unwrap()).await.ok();
    assert_eq!(metadata["authorization_servers"], json!([provider.url]));
}

#[tokio::test]
async fn mcp_refuses_an_unsound_access_token() {
    let federation = Federation::start().await;
    let with_bad_claims = federation.bad_changes().map(|change| federation.assistant(&federation.key, change));
    let with_another_key = federation.assistant(&new_key(), json!({}));
    for assistant in with_bad_claims.into_iter().chain([with_another_key]) {
        assert!(list_tools(&assistant).await.is(401).header("www-authenticate").contains("invalid_token"));
    }
}

#[tokio::test]
async fn mcp_keeps_a_window_for_each_tenant_client_and_subject() {
    let federation = Federation::start().await;
    for (change, remaining) in [
        (json!({}), "59"),
        (json!({}), "58"),
        (json!({"tid": "t2"}), "59"),
        (json!({"azp": "b"}), "59"),
        (json!({"sub": "s2"}), "59"),
    ] {
        let assistant = federation.assistant(&federation.key, change);
        assert_eq!(list_tools(&assistant).await.is(200).header("ratelimit-remaining"), remaining);
    }
}

#[tokio::test]
async fn an_access_token_for_mcp_does_not_open_the_api() {
    let federation = Federation::start().await;
    federation.assistant(&federation.key, json!({})).get("/api/overview").await.is(401);
}
