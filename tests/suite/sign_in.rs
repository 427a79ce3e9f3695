use crate::harness::*;

const OWNER: &str = "owner@example.com";

#[tokio::test]
async fn the_setup_link_creates_one_owner_once() {
    let app = TestApp::start().await;
    let (link, visitor) = (weir::identity::links::setup_link(&app).await.unwrap().unwrap(), app.anonymous());
    let token = between(&link, "token=", "&");
    let setup = async |token, password| {
        visitor.form("/account/setup", &[("token", token), ("email", OWNER), ("password", password)]).await
    };
    setup("guess", PASSWORD).await.is(403);
    setup(token, "short").await.is(400).says("12 to 256").says(OWNER);
    setup(token, "password1234").await.is(400).says("too common");
    let answers = race(3, |_| setup(token, PASSWORD)).await;
    assert_eq!((count(&answers, 303), count(&answers, 403)), (1, 2));
    visitor.with("cookie", &answers.iter().map(Answer::cookie).collect::<String>()).get("/admin/users").await.is(200);
    assert_eq!(weir::identity::links::setup_link(&app).await.unwrap(), None);
}

#[tokio::test]
async fn five_failures_lock_an_account_for_15_minutes() {
    let app = TestApp::start().await;
    let (already_in, visitor) = (app.signed_in(Owner).await, app.anonymous());
    race(4, |_| visitor.login(OWNER, "guess")).await;
    visitor.login("  OWNER@Example.com ", PASSWORD).await.is(303);
    race(4, |_| visitor.login(OWNER, "guess")).await;
    visitor.login(OWNER, PASSWORD).await.is(303);

    let wrong = race(5, |_| visitor.login(OWNER, "guess")).await.remove(0);
    let restarted = app.another().await;
    app.advance(899).await;
    let (locked, unknown) =
        (restarted.anonymous().login(OWNER, PASSWORD).await, visitor.login("nobody@example.com", PASSWORD).await);
    assert_eq!(
        [&locked.is(401).text, &unknown.is(401).text],
        [&wrong.is(401).says("5 failed attempts lock an account for 15 minutes").text; 2]
    );
    already_in.at(&restarted.url).get("/").await.is(200);
    app.advance(1).await;
    visitor.login(OWNER, "guess").await.is(401);
    visitor.login(OWNER, PASSWORD).await.is(303);
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_guesses_get_five_checks_and_parallel_sign_ins_lock_nothing() {
    let app = TestApp::start().await;
    let (id, visitor) = (app.user(Owner).await, app.anonymous());
    assert_eq!(count(&race(12, |_| visitor.login(OWNER, PASSWORD)).await, 303), 12);
    assert_eq!(count(&race(20, |_| visitor.login(OWNER, "guess")).await, 401), 20);
    assert_eq!(app.store.account(&id).await.unwrap().unwrap().failed_attempts, 5);
    app.token(Owner).await.post(&format!("/api/admin/users/{id}/unlock"), json!({})).await.ok();
    visitor.login(OWNER, PASSWORD).await.is(303);
}

#[tokio::test]
async fn a_full_hash_queue_refuses_without_counting_a_failure() {
    let app = TestApp::start().await;
    let id = app.user(Owner).await;
    assert!(
        app.store
            .account(&id)
            .await
            .unwrap()
            .unwrap()
            .password_hash
            .unwrap()
            .starts_with("$argon2id$v=19$m=19456,t=2,p=1$")
    );
    let (running, queued) = app.hasher.turns().limits();
    let mut filling = Box::pin(tokio::task::unconstrained(race(running + queued, |_| app.hasher.turn("test"))));
    while app.hasher.turns().queued() < queued {
        assert!(futures_util::poll!(&mut filling).is_pending());
    }
    app.anonymous().login(OWNER, "guess").await.is(429);
    assert_eq!(app.store.account(&id).await.unwrap().unwrap().failed_attempts, 0);
}

#[tokio::test]
async fn a_sign_in_lasts_8_hours_idle_and_7_days_in_all() {
    let app = TestApp::start().await;
    let (busy, idle) = (app.signed_in(Reader).await, app.signed_in(Reader).await);
    for hours in (7..7 * 24).step_by(7) {
        app.advance(7 * 3_600).await;
        busy.get("/api/overview").await.ok();
        if hours == 14 {
            idle.get("/api/overview").await.is(401);
        }
    }
    app.advance(7 * 3_600).await;
    busy.get("/api/overview").await.is(401);
}

#[tokio::test]
async fn the_cookie_rotates_at_sign_in_and_dies_at_sign_out() {
    let app = TestApp::with(&[("Server__PublicUrl", "https://weir.example.com")]).await;
    let first = app.signed_in(Owner).await;
    let again = first.login(OWNER, PASSWORD).await;
    for attribute in ["__Host-weir=", "HttpOnly", "SameSite=Lax", "Secure", "Path=/"] {
        assert!(again.header("set-cookie").contains(attribute), "{attribute}");
    }
    assert_eq!(again.header("strict-transport-security"), "max-age=31536000");
    first.get("/").await.is(303);
    let second = first.with("cookie", &again.cookie());
    second.get("/").await.is(200);
    second.form("/account/logout", &[]).await.is(303);
    second.get("/").await.is(303);
}

#[tokio::test]
async fn the_page_to_return_to_is_local_or_ignored() {
    let app = TestApp::start().await;
    app.user(Owner).await;
    assert_eq!(
        app.anonymous().get("/failures?x=1").await.header("location"),
        "/account/login?returnTo=%2Ffailures%3Fx%3D1"
    );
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
    let (failed, operator) =
        (app.worker("billing").await.failure("s", "1", "boom").await, app.signed_in(Contributor).await);
    for foreign in [operator.with("sec-fetch-site", "cross-site"), operator.with("origin", "https://example.net")] {
        foreign.act("skip", &failed).await.problem(403, "cross_site");
        foreign.form(&format!("/messages/{}/skip", ids(&failed)), &[]).await.is(403);
        foreign.login("contributor@example.com", PASSWORD).await.is(403);
    }
    operator.with("origin", &app.url).act("skip", &failed).await.ok();
}
