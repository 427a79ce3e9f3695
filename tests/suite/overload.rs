//! Signing in while anonymous work is being shed.

use std::time::Duration;

use crate::harness::*;
use crate::known_browsers::known_browser;

const EMAIL: &str = "owner@example.com";

/// At an address that has not been seen.
fn at(caller: &Caller, host: u8) -> Caller {
    caller.with("x-forwarded-for", &format!("203.0.113.{host}")).with("accept", "text/html")
}

/// The flood has taken the turns that strangers get, and the clock stands still.
async fn overload(app: &TestApp) {
    app.limits.gate.overload.shed_for(Duration::from_secs(3_600));
    at(&app.anonymous(), 1).login(EMAIL, "guess").await.is(401);
}

fn solve(refusal: &Answer) -> String {
    let challenge = between(&refusal.is(429).text, "data-challenge=\"", "\"");
    let bits: u32 = challenge.split('.').nth(1).unwrap().parse().unwrap();
    let is_solution = |text: &String| {
        let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
        u32::from_be_bytes(*digest.as_ref().first_chunk().unwrap()).leading_zeros() >= bits
    };
    format!("weir-work={}", (0..).map(|n| format!("{challenge}.{n}")).find(is_solution).unwrap())
}

#[tokio::test]
async fn overload_does_not_refuse_a_known_browser() {
    let app = TestApp::with(&[BEHIND_PROXY]).await;
    let known = at(&known_browser(&app, Owner).await, 2);
    overload(&app).await;
    at(&app.anonymous(), 3).get("/account/login").await.is(429).says("ui-overload");
    known.get("/account/login").await.is(200);
    known.login(EMAIL, PASSWORD).await.is(303);
}

#[tokio::test]
async fn a_known_browser_guesses_at_no_other_account_under_overload() {
    let app = TestApp::with(&[BEHIND_PROXY]).await;
    let known = at(&known_browser(&app, Reader).await, 2);
    overload(&app).await;
    known.login(EMAIL, "guess").await.is(429);
}

#[tokio::test]
async fn the_login_window_still_refuses_a_known_browser() {
    let app = TestApp::with(&[("RateLimiting__Login__PermitLimit", "1")]).await;
    known_browser(&app, Owner).await.login(EMAIL, PASSWORD).await.is(429).says("nimbus-login");
}

#[tokio::test]
async fn a_new_browser_buys_one_sign_in_with_work() {
    let app = TestApp::with(&[BEHIND_PROXY]).await;
    app.user(Owner).await;
    overload(&app).await;
    let stranger = at(&app.anonymous(), 2);
    let paid = stranger.with("cookie", &solve(&stranger.get("/").await));
    paid.get("/account/login").await.is(200);
    paid.login(EMAIL, PASSWORD).await.is(303);
    let refused = paid.login(EMAIL, PASSWORD).await;
    stranger.with("cookie", &solve(&refused)).get("/account/login").await.is(200);
}

#[tokio::test]
async fn no_work_is_offered_without_an_overload() {
    let app = TestApp::with(&[("UiRateLimiting__PermitLimit", "1")]).await;
    let browser = app.anonymous().with("accept", "text/html");
    browser.get("/account/login").await.is(200);
    assert!(!browser.get("/account/login").await.is(429).text.contains("challenge"));
}
