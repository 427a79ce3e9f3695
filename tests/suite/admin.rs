use axum::http::Method;

use crate::harness::*;

#[tokio::test]
async fn an_invitation_works_once_and_never_takes_its_host_from_the_request() {
    let app = TestApp::start().await;
    let owner = app.token(Owner).await.with("host", "example.net");
    let invited = owner.post("/api/admin/users", json!({"email": "new@example.com", "role": "reader"})).await.ok();
    let token = text(&invited["link"]).strip_prefix(&format!("{}/account/reset?token=", app.url)).unwrap();
    for status in [303, 403] {
        app.anonymous().form("/account/reset", &[("token", token), ("password", PASSWORD)]).await.is(status);
    }
    app.anonymous().login("new@example.com", PASSWORD).await.is(303);

    let reset = owner.post(&format!("/api/admin/users/{}/link", text(&invited["user"]["id"])), json!({})).await.ok();
    app.advance(86_400).await;
    app.anonymous().get(text(&reset["link"]).strip_prefix(&app.url).unwrap()).await.is(403);
}

#[tokio::test]
async fn changes_to_a_user_bite_at_once_and_the_last_owner_stays() {
    let app = TestApp::start().await;
    let (owner, token, browser) =
        (app.token(Owner).await, app.token(Contributor).await, app.signed_in(Contributor).await);
    let change = async |role, body| owner.put(&format!("/api/admin/users/{}", app.user(role).await), body).await;
    change(Owner, json!({"role": "reader"})).await.problem(409, "last_owner");
    change(Owner, json!({"disabled": true})).await.problem(409, "last_owner");
    for (body, status) in [(json!({"role": "reader"}), 403), (json!({"disabled": true}), 401)] {
        change(Contributor, body).await.ok();
        token.post("/api/endpoints/x/pause", json!({})).await.is(status);
        browser.post("/api/endpoints/x/pause", json!({})).await.is(status);
    }
    app.anonymous().login("contributor@example.com", PASSWORD).await.is(401);
    owner
        .post(&format!("/api/admin/users/{}/tokens", app.user(Owner).await), json!({"client": "c"}))
        .await
        .problem(403, "token_from_token");
    assert_eq!(
        owner
            .audits(json!({"auditType": "manageUsers", "auditorName": "owner@example.com"}))
            .await
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[tokio::test]
async fn keys_rotate_expire_and_are_revoked() {
    let app = TestApp::start().await;
    let owner = app.token(Owner).await;
    let status =
        async |key: &Value| app.anonymous().bearer(text(&key["secret"])).get("/api/agent/catalog").await.status;
    let old = owner.post("/api/admin/keys", json!({"endpointId": "billing", "expiresInDays": 10})).await.ok();
    let new =
        owner.post(&format!("/api/admin/keys/{}/rotate", text(&old["id"])), json!({"overlapHours": 1})).await.ok();
    assert_eq!((status(&old).await, status(&new).await), (200, 200));
    app.advance(3_600).await;
    assert_eq!((status(&old).await, status(&new).await), (401, 200));
    assert!(!owner.get("/api/admin/keys").await.text.contains("secret"));
    owner.call(Method::DELETE, &format!("/api/admin/keys/{}", text(&new["id"]))).await.ok();
    assert_eq!(status(&new).await, 401);
}

#[tokio::test]
async fn a_key_made_by_another_process_is_noticed() {
    let app = TestApp::start().await;
    let agent = app.another().await.agent("billing").await.at(&app.url);
    until(async || app.store.catch_up().await.is_ok() && agent.get("/api/agent/catalog").await.status == 200).await;
}

#[tokio::test]
async fn a_purge_previews_and_then_deletes_resolved_messages_alone() {
    let app = TestApp::start().await;
    let (billing, mail, owner) = (app.worker("billing").await, app.worker("mail").await, app.token(Owner).await);
    billing.publish("s", "1").await;
    billing.drain().await;
    for (preview, count) in [(true, 1), (false, 1), (true, 0)] {
        assert_eq!(
            owner.post("/api/admin/purges", json!({"olderThanDays": 0, "preview": preview})).await.ok()["count"],
            count
        );
    }
    assert_eq!(mail.drain().await, ["1"]);
}

#[tokio::test]
async fn the_security_report_reveals_a_spray_that_stays_under_the_limit() {
    let app = TestApp::with(&[BEHIND_PROXY]).await;
    let owner = app.token(Owner).await;
    for n in 0..5 {
        app.anonymous().with("x-forwarded-for", "203.0.113.1").login("owner@example.com", "guess").await;
        app.anonymous().with("x-forwarded-for", "203.0.113.2").login(&format!("{}@example.com", n % 3), "guess").await;
    }
    let report = owner.get("/api/admin/security").await.ok();
    assert_eq!(column(&report["failingAddresses"], "address"), json!(["203.0.113.2", "203.0.113.1"]));
    assert_eq!(column(&report["failingAddresses"], "accounts"), json!([3, 1]));
    assert_eq!(column(&report["lockedAccounts"], "email"), json!(["owner@example.com"]));
}
