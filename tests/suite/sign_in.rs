//! Setting Weir up, signing in, and lockout.

use crate::harness::*;

const OWNER: &str = "owner@example.com";

async fn setup_token(app: &TestApp) -> String {
    let link = app.links.setup_link().await.unwrap().unwrap();
    between(&link, "token=", "&").to_owned()
}

async fn set_up(app: &TestApp, token: &str, password: &str) -> Answer {
    app.anonymous().form("/account/setup", &[("token", token), ("email", OWNER), ("password", password)]).await
}

#[tokio::test]
async fn setup_needs_the_links_token() {
    let app = TestApp::start().await;
    setup_token(&app).await;
    set_up(&app, "guess", PASSWORD).await.is(403);
}

#[tokio::test]
async fn setup_refuses_a_weak_password_and_can_be_tried_again() {
    let app = TestApp::start().await;
    let token = setup_token(&app).await;
    set_up(&app, &token, "short").await.is(400).says("12 to 256").says(OWNER);
    set_up(&app, &token, "password1234").await.is(400).says("too common");
    set_up(&app, &token, PASSWORD).await.is(303);
}

#[tokio::test]
async fn the_setup_link_creates_one_owner_once() {
    let app = TestApp::start().await;
    let token = setup_token(&app).await;
    let answers = race(3, |_| set_up(&app, &token, PASSWORD)).await;
    assert_eq!(count(&answers, 303), 1);
    assert_eq!(count(&answers, 403), 2);
    let cookie: String = answers.iter().map(Answer::cookie).collect();
    app.anonymous().with("cookie", &cookie).get("/admin/users").await.is(200);
    assert_eq!(app.links.setup_link().await.unwrap(), None);
}

/// Returns the answer to one of the wrong guesses.
async fn lock_the_owner_out(app: &TestApp) -> Answer {
    app.user(Owner).await;
    let visitor = app.anonymous();
    race(5, |_| visitor.login(OWNER, "guess")).await.remove(0)
}

#[tokio::test]
async fn an_email_signs_in_whatever_its_case_and_the_space_around_it() {
    let app = TestApp::start().await;
    app.user(Owner).await;
    app.anonymous().login("  OWNER@Example.com ", PASSWORD).await.is(303);
}

#[tokio::test]
async fn a_sign_in_clears_the_count_of_failures() {
    let app = TestApp::start().await;
    app.user(Owner).await;
    let visitor = app.anonymous();
    for _ in 0..2 {
        race(4, |_| visitor.login(OWNER, "guess")).await;
        visitor.login(OWNER, PASSWORD).await.is(303);
    }
}

#[tokio::test]
async fn five_failures_lock_an_account_for_15_minutes_even_across_a_restart() {
    let app = TestApp::start().await;
    lock_the_owner_out(&app).await;
    let restarted = app.another().await;
    app.advance(899).await;
    restarted.anonymous().login(OWNER, PASSWORD).await.is(401);
    app.advance(1).await;
    app.anonymous().login(OWNER, "guess").await.is(401);
    app.anonymous().login(OWNER, PASSWORD).await.is(303);
}

#[tokio::test]
async fn a_wrong_password_a_locked_account_and_an_unknown_one_get_the_same_answer() {
    let app = TestApp::start().await;
    let wrong = lock_the_owner_out(&app).await;
    wrong.is(401).says("5 failed attempts lock an account for 15 minutes");
    app.advance(899).await;
    let locked = app.anonymous().login(OWNER, PASSWORD).await;
    let unknown = app.anonymous().login("nobody@example.com", PASSWORD).await;
    assert_eq!(locked.is(401).text, wrong.text);
    assert_eq!(unknown.is(401).text, wrong.text);
}

#[tokio::test]
async fn a_sign_in_outlasts_a_lock_and_a_restart() {
    let app = TestApp::start().await;
    let already_in = app.signed_in(Owner).await;
    lock_the_owner_out(&app).await;
    let restarted = app.another().await;
    already_in.at(&restarted.url).get("/").await.is(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_sign_ins_lock_nothing() {
    let app = TestApp::start().await;
    app.user(Owner).await;
    let visitor = app.anonymous();
    assert_eq!(count(&race(12, |_| visitor.login(OWNER, PASSWORD)).await, 303), 12);
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_guesses_get_five_checks() {
    let app = TestApp::start().await;
    let id = app.user(Owner).await;
    let visitor = app.anonymous();
    assert_eq!(count(&race(20, |_| visitor.login(OWNER, "guess")).await, 401), 20);
    assert_eq!(app.store.account(&id).await.unwrap().unwrap().failed_attempts, 5);
}

#[tokio::test]
async fn an_owner_can_unlock_an_account() {
    let app = TestApp::start().await;
    let id = app.user(Owner).await;
    lock_the_owner_out(&app).await;
    app.token(Owner).await.post(&format!("/api/admin/users/{id}/unlock"), json!({})).await.ok();
    app.anonymous().login(OWNER, PASSWORD).await.is(303);
}

#[tokio::test]
async fn unlocking_on_the_security_page_returns_there() {
    let app = TestApp::start().await;
    let id = app.user(Owner).await;
    let browser = app.signed_in(Owner).await;
    lock_the_owner_out(&app).await;
    let form = browser.get("/admin/security").await.form(&format!("/admin/security/locked/{id}/unlock"));
    assert_eq!(form.send(&browser).await.is(303).header("location"), "/admin/security?done=unlocked");
    app.anonymous().login(OWNER, PASSWORD).await.is(303);
}

#[tokio::test]
async fn a_password_is_stored_as_an_argon2id_hash() {
    let app = TestApp::start().await;
    let id = app.user(Owner).await;
    let account = app.store.account(&id).await.unwrap().unwrap();
    assert!(account.password_hash.unwrap().starts_with("$argon2id$v=19$m=19456,t=2,p=1$"));
}

#[tokio::test]
async fn a_full_hash_queue_refuses_without_counting_a_failure() {
    let app = TestApp::start().await;
    let id = app.user(Owner).await;
    let (running, queued) = app.limits.password_queue.limits();
    let mut filling =
        Box::pin(tokio::task::unconstrained(race(running + queued, |_| app.limits.password_queue.acquire("test"))));
    while app.limits.password_queue.queued() < queued {
        assert!(futures_util::poll!(&mut filling).is_pending());
    }
    app.anonymous().login(OWNER, "guess").await.is(429);
    assert_eq!(app.store.account(&id).await.unwrap().unwrap().failed_attempts, 0);
}

#[tokio::test]
async fn an_idle_sign_in_expires() {
    let app = TestApp::start().await;
    let idle = app.signed_in(Reader).await;
    app.advance(14 * 3_600).await;
    idle.get("/api/overview").await.is(401);
}

#[tokio::test]
async fn a_sign_in_lasts_7_days_in_all() {
    let app = TestApp::start().await;
    let busy = app.signed_in(Reader).await;
    for _ in 1..24 {
        app.advance(7 * 3_600).await;
        busy.get("/api/overview").await.ok();
    }
    app.advance(7 * 3_600).await;
    busy.get("/api/overview").await.is(401);
}

async fn app_at_an_https_url() -> TestApp {
    TestApp::with(&[("Server__PublicUrl", "https://weir.example.com")]).await
}

#[tokio::test]
async fn an_https_url_makes_the_cookie_and_the_transport_strict() {
    let app = app_at_an_https_url().await;
    app.user(Owner).await;
    let answer = app.anonymous().login(OWNER, PASSWORD).await;
    for attribute in ["__Host-weir=", "HttpOnly", "SameSite=Lax", "Secure", "Path=/"] {
        assert!(answer.header("set-cookie").contains(attribute), "{attribute}");
    }
    assert_eq!(answer.header("strict-transport-security"), "max-age=31536000");
}

#[tokio::test]
async fn the_cookie_rotates_at_sign_in() {
    let app = app_at_an_https_url().await;
    let first = app.signed_in(Owner).await;
    let again = first.login(OWNER, PASSWORD).await;
    first.get("/").await.is(303);
    first.with("cookie", &again.cookie()).get("/").await.is(200);
}

#[tokio::test]
async fn the_cookie_dies_at_sign_out() {
    let app = app_at_an_https_url().await;
    let browser = app.signed_in(Owner).await;
    browser.form("/account/logout", &[]).await.is(303);
    browser.get("/").await.is(303);
}

#[tokio::test]
async fn a_stranger_is_sent_to_sign_in_with_the_page_to_return_to() {
    let app = TestApp::start().await;
    app.user(Owner).await;
    let answer = app.anonymous().get("/failures?x=1").await;
    assert_eq!(answer.header("location"), "/account/login?returnTo=%2Ffailures%3Fx%3D1");
}

#[tokio::test]
async fn the_page_to_return_to_is_local_or_ignored() {
    let app = TestApp::start().await;
    app.user(Owner).await;
    for (asked, given) in [
        ("/failures?x=1", "/failures?x=1"),
        ("//example.net", "/"),
        ("/\\example.net", "/"),
        ("/\t/example.net", "/"),
        ("https://example.net", "/"),
    ] {
        let answer = app
            .anonymous()
            .form("/account/login", &[("email", OWNER), ("password", PASSWORD), ("returnTo", asked)])
            .await;
        assert_eq!(answer.header("location"), given);
    }
}

#[tokio::test]
async fn cross_site_writes_are_refused() {
    let app = TestApp::start().await;
    let failed = app.worker("billing").await.failure("s", "1", "boom").await;
    let operator = app.signed_in(Contributor).await;
    for foreign in [operator.with("sec-fetch-site", "cross-site"), operator.with("origin", "https://example.net")] {
        foreign.act("skip", &failed).await.problem(403, "cross_site");
        foreign.form(&format!("/messages/{}/skip", ids(&failed)), &[]).await.is(403);
        foreign.login("contributor@example.com", PASSWORD).await.is(403);
    }
    operator.with("origin", &app.url).act("skip", &failed).await.ok();
}

#[tokio::test]
async fn a_wrong_password_keeps_the_email_in_our_own_form() {
    let app = TestApp::start().await;
    let form = app.anonymous().get("/account/login").await.form("/account/login");
    let refused = form.with("email", "someone@example.com").with("password", "wrong").send(&app.anonymous()).await;
    assert_eq!(refused.is(401).form("/account/login").get("email"), Some("someone@example.com"));
}

#[tokio::test]
async fn a_refusal_is_a_page_for_a_browser_and_a_line_for_anything_else() {
    for (setting, policy) in
        [("RateLimiting__Login__PermitLimit", "nimbus-login"), ("UiRateLimiting__PermitLimit", "ui-")]
    {
        let app = TestApp::with(&[(setting, "1")]).await;
        app.anonymous().login("a@example.com", "wrong").await.is(401);
        let page = app.anonymous().with("accept", "text/html,*/*").login("a@example.com", "wrong").await;
        page.is(429).says("<h1>").says(policy).says(&format!("in {} s", page.header("retry-after")));
        assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
        let line = app.anonymous().login("a@example.com", "wrong").await;
        assert_eq!(line.is(429).header("content-type"), "text/plain; charset=utf-8");
    }
}

#[tokio::test]
async fn an_expired_code_page_says_so_and_keeps_the_destination() {
    let app = TestApp::start().await;
    let stranger = app.anonymous();
    let loaded = stranger.get("/account/code?returnTo=/audit").await;
    let sent = stranger.form("/account/code", &[("returnTo", "/audit"), ("code", "123456")]).await;
    for answer in [loaded, sent] {
        let login = stranger.get(answer.is(303).header("location")).await;
        assert_eq!(login.says("have run out").form("/account/login").get("returnTo"), Some("/audit"));
    }
}

#[tokio::test]
async fn an_address_with_an_international_domain_signs_in_in_either_spelling() {
    let app = TestApp::start().await;
    let spellings = [
        ("one@müller.example", "one@xn--mller-kva.example"),
        ("two@xn--mller-kva.example", "Two@MU\u{308}LLER.example"),
    ];
    for (stored, typed) in spellings {
        app.users.add(&weir_access::rights::Authorized::system(), stored, Reader, Some(PASSWORD)).await.unwrap();
        app.anonymous().login(typed, PASSWORD).await.is(303);
    }
}
