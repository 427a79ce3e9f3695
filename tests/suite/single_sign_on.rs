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

async fn start() -> (TestApp, Mock, EcdsaKeyPair) {
    let (provider, key) = (Mock::start().await, new_key());
    let (url, (x, y)) = (&provider.url, key.public_key().as_ref()[1..].split_at(32));
    let endpoints = json!({"issuer": url, "authorization_endpoint": format!("{url}/auth"), "token_endpoint": format!("{url}/token"), "jwks_uri": format!("{url}/keys")});
    provider.reply("/.well-known/openid-configuration", endpoints);
    provider.reply(
        "/keys",
        json!({"keys": [{"kty": "EC", "crv": "P-256", "kid": "k", "x": BASE64.encode(x), "y": BASE64.encode(y)}]}),
    );
    let settings = [
        ("Oidc__Issuer", &**url),
        ("Oidc__ClientId", "weir"),
        ("Oidc__RoleClaim", "realm_access.roles"),
        ("Mcp__Enabled", "true"),
    ];
    (TestApp::with(&settings).await, provider, key)
}

fn claims(app: &TestApp, provider: &Mock, changes: &[Value]) -> Value {
    let mut claims = json!({"iss": provider.url, "sub": "s1", "exp": app.now().0 / 1000 + 60, "email": "owner@example.com", "realm_access": {"roles": ["reader"]}});
    changes.iter().for_each(|change| claims.as_object_mut().unwrap().extend(change.as_object().unwrap().clone()));
    claims
}

fn bad_changes(app: &TestApp) -> [Value; 3] {
    [json!({"exp": app.now().0 / 1000 - 120}), json!({"aud": "another"}), json!({"iss": "https://example.net"})]
}

#[tokio::test]
async fn only_a_sound_id_token_signs_in_and_never_as_the_local_user_with_that_email() {
    let (app, provider, key) = start().await;
    app.user(Owner).await;
    let attempt = async |key: &EcdsaKeyPair, change: Value| {
        let sent = app.anonymous().get("/account/sso?returnTo=/failures").await;
        let asked = sent.header("location");
        provider.reply("/token", json!({"id_token": sign(key, &claims(&app, &provider, &[json!({"aud": "weir", "nonce": between(asked, "nonce=", "&")}), change]))}));
        let callback = format!("/account/sso/callback?code=c&state={}", between(asked, "state=", "&"));
        app.anonymous().get(&callback).await.is(401);
        app.anonymous().with("cookie", &sent.cookie()).get(&callback).await
    };
    for change in bad_changes(&app).into_iter().chain([json!({"nonce": "replayed"})]) {
        attempt(&key, change).await.is(401);
    }
    attempt(&new_key(), json!({})).await.is(401);
    attempt(&key, json!({"realm_access": {}})).await.is(403);

    let accepted = attempt(&key, json!({})).await;
    assert_eq!(accepted.header("location"), "/failures");
    let browser = app.anonymous().with("cookie", &accepted.cookie());
    browser.get("/").await.is(200);
    browser.get("/admin/users").await.is(403);
}

#[tokio::test]
async fn mcp_takes_the_providers_access_tokens_for_its_own_audience() {
    let (app, provider, key) = start().await;
    let own = json!({"aud": format!("{}/mcp", app.url), "tid": "t1", "azp": "desk"});
    let holder = |key: &EcdsaKeyPair, change: Value| {
        app.anonymous().bearer(&sign(key, &claims(&app, &provider, &[own.clone(), change])))
    };
    let list = async |caller: Caller| {
        caller
            .with("accept", "application/json, text/event-stream")
            .post("/mcp", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}))
            .await
    };
    let challenge = list(app.anonymous()).await;
    let metadata = between(challenge.is(401).header("www-authenticate"), "resource_metadata=\"", "\"")
        .strip_prefix(&app.url)
        .unwrap();
    assert_eq!(app.anonymous().get(metadata).await.ok()["authorization_servers"], json!([provider.url]));
    for bad in bad_changes(&app).map(|change| holder(&key, change)).into_iter().chain([holder(&new_key(), json!({}))]) {
        assert!(list(bad).await.is(401).header("www-authenticate").contains("invalid_token"));
    }
    for (change, remaining) in [
        (json!({}), "59"),
        (json!({}), "58"),
        (json!({"tid": "t2"}), "59"),
        (json!({"azp": "b"}), "59"),
        (json!({"sub": "s2"}), "59"),
    ] {
        assert_eq!(list(holder(&key, change)).await.is(200).header("ratelimit-remaining"), remaining);
    }
    holder(&key, json!({})).get("/api/overview").await.is(401);
}
