//! Pages as a browser without scripts gets them.

use crate::harness::*;

const MARKUP: &str = "</textarea></title><script>x</script>\"'";

#[tokio::test]
async fn every_page_renders_others_words_as_text_under_a_strict_policy() {
    let app = TestApp::start().await;
    let (worker, owner) = (app.worker("<script>").await, app.signed_in(Owner).await);
    let failed = worker.failure(MARKUP, &json!({"note": MARKUP}).to_string(), MARKUP).await;
    let (message, group, markup) =
        (format!("/messages/{}", ids(&failed)), owner.groups().await[0]["id"].take(), weir_app::links::escape(MARKUP));
    owner.form(&format!("{message}/report"), &[("ticketId", MARKUP)]).await.is(303);
    let fixed = [
        "/",
        "/?range=week",
        "/failures",
        "/messages",
        "/endpoints",
        "/endpoints/%3Cscript%3E",
        "/event-types",
        "/event-types/order.placed",
        "/audit",
    ];
    let admin = [
        "/admin/users",
        "/admin/agents",
        "/admin/agents/%3Cscript%3E",
        "/admin/security",
        "/admin/mcp",
        "/account/profile",
    ];
    let named = [
        format!("{message}/edit"),
        message,
        format!("/failures/{}", text(&group)),
        format!("/jobs/new?action=skip&group={}", text(&group)),
        format!("/sessions?id={markup}"),
        format!("/messages?q={markup}&session={markup}"),
        format!("/account/login?returnTo={markup}"),
    ];
    for path in fixed.into_iter().chain(admin).chain(named.iter().map(String::as_str)) {
        let page = owner.get(path).await;
        assert!(!page.is(200).text.contains("<script>") && !page.text.contains(" style="), "{path}: {}", page.text);
        assert!(page.header("content-security-policy").starts_with("default-src 'none'; script-src 'self';"));
        assert_eq!((page.header("x-content-type-options"), page.header("x-frame-options")), ("nosniff", "DENY"));
    }
    let missing = owner.get("/nowhere").await;
    missing.is(404).says("<h1>Not Found").says(missing.header("x-request-id"));
}

#[tokio::test]
async fn the_editor_keeps_the_text_on_an_error_and_shows_the_difference() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.signed_in(Contributor).await);
    let editor =
        format!("/messages/{}/edit", ids(&worker.failure("s", r#"{"n":12345678901234567890123}"#, "boom").await));
    operator.get(&editor).await.says("\"n\": 12345678901234567890123");
    operator
        .form(&editor, &[("eventContent", "{half typed")])
        .await
        .is(400)
        .says("not valid JSON")
        .says("{half typed</textarea>");
    operator
        .form(&editor, &[("eventContent", "{\"n\":7}"), ("review", "true")])
        .await
        .is(200)
        .says("<ins>+   \"n\": 7");
    assert_eq!(worker.receive().await, None);
    operator.form(&editor, &[("eventContent", "{\r\n\"n\":7}")]).await.is(303);
    assert_eq!(worker.drain().await, ["{\n\"n\":7}"]);
}

#[tokio::test]
async fn a_message_explains_why_it_waits() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.signed_in(Contributor).await);
    let newest = async || operator.get(&format!("/messages/{}", ids(&operator.search(json!({})).await[0]))).await;
    worker.publish("a", &format!("[{}0]", "0,".repeat(500_000))).await;
    assert!(newest().await.says("is polling for this type").says("This is the start of").text.len() < 100_000);
    operator.form("/endpoints/billing/pause", &[]).await.is(303);
    newest().await.says("is paused");
    operator.form("/endpoints/billing/resume", &[]).await.is(303);
    let delivery = worker.receive().await.unwrap();
    newest().await.says("Leased to");
    worker.fail(&delivery, "the ledger is down").await.ok();
    worker.publish("a", "2").await;
    newest().await.says("Waiting behind").says("the ledger is down");
    operator.get("/messages?q=zebra").await.says("“zebra”").says("kept for 30 days");
}
