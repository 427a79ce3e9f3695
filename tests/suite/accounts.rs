//! The second factor, and the profile page.

use crate::harness::*;

const READER: &str = "reader@example.com";

struct Device(totp_rs::Totp);

impl Device {
    fn code(&self, app: &TestApp) -> String {
        self.0.generate(app.now().0 as u64 / 1000).to_string()
    }
}

async fn enrol(app: &TestApp, browser: &Caller) -> (Device, Vec<String>) {
    let offer = browser.get("/account/second-factor").await;
    let key = between(&offer.text, "<pre tabindex=\"0\">", "<");
    let device = Device(totp_rs::Totp::from_url(format!("otpauth://totp/x?secret={key}")).unwrap());
    browser.form("/account/second-factor", &[("current", PASSWORD), ("code", "000000")]).await.is(400).says(key);
    let done = browser.form("/account/second-factor", &[("current", PASSWORD), ("code", &device.code(app))]).await;
    (device, between(&done.is(200).text, "<pre tabindex=\"0\">", "<").lines().map(String::from).collect())
}

async fn sign_in_with(app: &TestApp, code: &str) -> Answer {
    let halfway = app.anonymous().with("cookie", &app.anonymous().login(READER, PASSWORD).await.is(303).cookie());
    halfway.get("/api/overview").await.is(401);
    halfway.form("/account/code", &[("code", code)]).await
}

#[tokio::test]
async fn each_code_and_each_recovery_code_works_once() {
    let app = TestApp::start().await;
    let (device, recovery) = enrol(&app, &app.signed_in(Reader).await).await;
    sign_in_with(&app, &device.code(&app)).await.is(401);
    app.advance(30).await;
    for code in [device.code(&app), recovery[3].to_uppercase()] {
        app.anonymous().with("cookie", &sign_in_with(&app, &code).await.is(303).cookie()).get("/").await.is(200);
        sign_in_with(&app, &code).await.is(401);
    }
}

#[tokio::test]
async fn wrong_codes_spend_the_login_budget_and_lock_the_account_despite_the_right_password() {
    let app = TestApp::start().await;
    enrol(&app, &app.signed_in(Reader).await).await;
    let spent = || app.limits.window(weir::limits::Budget::Login).meter().usage().admitted;
    let before = spent();
    for _ in 0..5 {
        sign_in_with(&app, "000000").await.is(401);
    }
    assert_eq!(spent() - before, 10);
    app.anonymous().login(READER, PASSWORD).await.is(401);
}

#[tokio::test]
async fn a_required_second_factor_comes_before_anything_else() {
    let app = TestApp::start().await;
    let reader = app.signed_in(Reader).await;
    app.token(Owner).await.put("/api/admin/second-factor", json!({"required": true})).await.ok();
    assert_eq!(reader.get("/").await.header("location"), "/account/second-factor");
    reader.form("/account/tokens", &[("client", "c"), ("current", PASSWORD)]).await.is(303);
    reader.get("/api/overview").await.problem(403, "second_factor_required");
    enrol(&app, &reader).await;
    reader.get("/").await.is(200);
}

#[tokio::test]
async fn a_new_password_needs_the_old_one_and_ends_other_sign_ins() {
    let app = TestApp::start().await;
    let (here, elsewhere, new) =
        (app.signed_in(Reader).await, app.signed_in(Reader).await, "seven quiet lanterns drift");
    here.form("/account/password", &[("current", "guess"), ("password", new)]).await.is(400);
    here.form("/account/password", &[("current", PASSWORD), ("password", new)]).await.is(303);
    here.get("/").await.is(200);
    elsewhere.get("/").await.is(303);
    app.anonymous().login(READER, PASSWORD).await.is(401);
    let third = app.anonymous().with("cookie", &app.anonymous().login(READER, new).await.cookie());
    third.form("/account/sign-ins/end", &[]).await.is(303);
    here.get("/").await.is(303);
}

#[tokio::test]
async fn people_make_and_revoke_their_own_tokens_alone() {
    let app = TestApp::start().await;
    let reader = app.signed_in(Reader).await;
    reader.form("/account/tokens", &[("client", "grafana"), ("current", "guess")]).await.is(400).says("grafana");
    let page = reader.form("/account/tokens", &[("client", "grafana"), ("current", PASSWORD)]).await;
    let token = app.anonymous().bearer(between(&page.text, "<pre tabindex=\"0\">", "<"));
    token.get("/metrics").await.is(200).says("weir_refusals_total");
    let revoke = format!("/account/tokens/{}/revoke", between(token.secret(), "_", "_"));
    app.signed_in(Contributor).await.form(&revoke, &[]).await.is(403);
    reader.form(&revoke, &[]).await.is(303);
    token.get("/metrics").await.is(401);
}

#[tokio::test]
async fn a_password_that_is_asked_for_again_spends_the_login_budget() {
    let app = TestApp::with(&[("RateLimiting__Login__PermitLimit", "2")]).await;
    let operator = app.signed_in(Reader).await;
    for status in [400, 429] {
        operator.form("/account/password", &[("current", "guess"), ("password", PASSWORD)]).await.is(status);
    }
}
