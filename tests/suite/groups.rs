use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::*;

/// Two orders that were not found, a minute apart, with a message waiting behind the first; and one full disk.
struct TwoGroups {
    app: TestApp,
    operator: Caller,
    first_order: Value,
    disk_full: Value,
}

impl TwoGroups {
    async fn start() -> Self {
        let app = TestApp::start().await;
        let worker = app.worker("billing").await;
        let operator = app.token(Contributor).await;
        let first_order = worker.failure("a", "1", "Order 1 not found").await;
        app.advance(60).await;
        worker.failure("b", "2", "Order 22 not found").await;
        let disk_full = worker.failure("c", "3", "Disk full").await;
        worker.publish("a", "4").await;
        Self { app, operator, first_order, disk_full }
    }
}

#[tokio::test]
async fn groups_count_open_failures_exactly() {
    let fixture = TwoGroups::start().await;
    let groups = fixture.operator.groups().await;
    assert_eq!(column(&groups, "pattern"), json!(["Order <*> not found", "Disk full"]));
    assert_eq!(column(&groups, "count"), json!([2, 1]));
    assert_eq!(column(&groups, "blockedSessions"), json!([2, 1]));
    assert_eq!(column(&groups, "waiting"), json!([1, 0]));
}

#[tokio::test]
async fn a_group_knows_when_it_was_first_and_last_seen() {
    let TwoGroups { app, operator, .. } = TwoGroups::start().await;
    let groups = operator.groups().await;
    assert_eq!(groups[0]["firstSeen"], json!(app.now().plus_seconds(-60)));
    assert_eq!(groups[0]["lastSeen"], json!(app.now()));
}

#[tokio::test]
async fn groups_come_in_pages() {
    let fixture = TwoGroups::start().await;
    let page = fixture.operator.get("/api/failure-groups?maxItemCount=1").await.ok();
    let next = format!("/api/failure-groups?continuationToken={}", text(&page["continuationToken"]));
    let rest = fixture.operator.get(&next).await.ok();
    assert_eq!(column(&rest["groups"], "pattern"), json!(["Disk full"]));
}

#[tokio::test]
async fn a_resubmit_or_a_skip_takes_a_failure_out_of_its_group() {
    let fixture = TwoGroups::start().await;
    fixture.operator.act("resubmit", &fixture.first_order).await.ok();
    fixture.operator.act("skip", &fixture.disk_full).await.ok();
    let groups = fixture.operator.groups().await;
    assert_eq!(column(&groups, "count"), json!([1]));
    assert_eq!(column(&groups, "waiting"), json!([0]));
}

const WEBHOOK_SECRET: [u8; 32] = [7; 32];

/// Two failures of one group, announced to a hook that refuses the first call and takes the next.
async fn announce_a_group(hook: &Mock) -> TestApp {
    let secret = format!("whsec_{}", BASE64_STANDARD.encode(WEBHOOK_SECRET));
    let app = TestApp::with(&[("Webhook__Url", &hook.url), ("Webhook__Secret", &secret)]).await;
    let worker = app.worker("billing").await;
    worker.failure("a", "1", "<!channel> order 1 broke").await;
    worker.failure("b", "1", "<!channel> order 2 broke").await;
    app.advance(0).await;
    hook.reply("/", json!("ok"));
    app.advance(2).await;
    app
}

fn announced_text(hook: &Mock) -> String {
    let body: Value = serde_json::from_str(&hook.calls()[1].body).unwrap();
    text(&body["text"]).to_owned()
}

#[tokio::test]
async fn a_new_group_is_announced_under_one_id_until_the_webhook_takes_it() {
    let hook = Mock::start().await;
    let app = announce_a_group(&hook).await;
    app.advance(86_400).await;
    let [refused, taken] = &hook.calls()[..] else { panic!("{:?}", hook.calls()) };
    assert_eq!(refused.headers["webhook-id"], taken.headers["webhook-id"]);
}

#[tokio::test]
async fn the_webhook_is_signed() {
    let hook = Mock::start().await;
    announce_a_group(&hook).await;
    let call = &hook.calls()[1];
    let header = |name: &str| call.headers[name].to_str().unwrap();
    let signed = format!("{}.{}.{}", header("webhook-id"), header("webhook-timestamp"), call.body);
    let signature = BASE64_STANDARD.decode(header("webhook-signature").strip_prefix("v1,").unwrap()).unwrap();
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, &WEBHOOK_SECRET);
    ring::hmac::verify(&key, signed.as_bytes(), &signature).unwrap();
}

#[tokio::test]
async fn the_webhooks_text_escapes_slack_markup() {
    let hook = Mock::start().await;
    announce_a_group(&hook).await;
    assert!(announced_text(&hook).contains("&lt;!channel&gt;"));
}

#[tokio::test]
async fn the_webhooks_text_links_to_the_group() {
    let hook = Mock::start().await;
    let app = announce_a_group(&hook).await;
    assert!(announced_text(&hook).contains(&format!("{}/failures/", app.url)));
}
