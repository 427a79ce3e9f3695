use base64::prelude::{BASE64_STANDARD, Engine};
use weir::causes;

use crate::harness::*;

/// Each pair is one cause, told twice.
fn pairs_of_errors() -> Vec<[String; 2]> {
    let python = |line: u32, error: &str| {
        format!(
            "Traceback (most recent call last):\n  File \"/app/a.py\", line {line}, in go\n    x = y[{line}]\n{error}"
        )
    };
    let java = |cause: &str| {
        format!("java.lang.RuntimeException: sync failed\n\tat a.B.c(B.java:12)\nCaused by: {cause}\n\t... 14 more")
    };
    let null = |method: &str, line: u32| {
        format!(
            "System.NullReferenceException: Object reference not set to an instance of an object.\n   at Erp.{method}() in /src/A.cs:line {line}"
        )
    };
    vec![
        ["Order 17 not found".into(), "Order 3fa85f64-5717-4562-b3fc-2c963f66afa6 not found".into()],
        ["Order 17 is locked".into(), "Order ORD-99 is locked".into()],
        ["dial tcp 10.0.0.1:5432: connection refused".into(), "dial tcp [::1]:6543: connection refused".into()],
        [
            "HTTP 503 from https://a.example.com/x/1 after 30s".into(),
            "HTTP 503 from https://b.example.net/y after 1500ms".into(),
        ],
        [
            "HTTP 404 from https://a.example.com/x/1 after 30s".into(),
            "HTTP 404 from https://a.example.com/z after 2s".into(),
        ],
        ["Customer Acme Trading has no address".into(), "Customer Östra has no address".into()],
        [
            "Cannot open C:\\data\\a.csv at 2026-01-02T03:04:05Z".into(),
            "Cannot open /srv/b.csv at Mon, 3 Feb 2026 10:00:00 GMT".into(),
        ],
        ["can't find 'red shoe' for a@example.com".into(), "can't find \"hat\" for b@example.net".into()],
        [python(1, "KeyError: 'sku'"), python(2, "KeyError: 'id'")],
        [python(1, "ZeroDivisionError: division by zero"), python(9, "ZeroDivisionError: division by zero")],
        [java("java.net.SocketTimeoutException: 500 ms"), java("java.net.SocketTimeoutException: 7000 ms")],
        [java("java.sql.SQLException: ORA-00001 on row 4"), java("java.sql.SQLException: ORA-00001 on row 5")],
        [java("java.sql.SQLException: ORA-00060 on row 4"), java("java.sql.SQLException: ORA-00060 on row 9")],
        [null("Book", 3), null("Book", 8)],
        [null("Ship", 3), null("Ship", 8)],
    ]
}

#[test]
fn what_varies_within_a_cause_is_masked() {
    for [one, other] in pairs_of_errors() {
        assert_eq!(causes::of(None, &one), causes::of(None, &other));
    }
}

#[test]
fn different_causes_stay_apart() {
    let mut seen = std::collections::HashSet::new();
    for [one, _] in pairs_of_errors() {
        assert!(seen.insert(causes::of(None, &one)), "{one}");
    }
}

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

/// The set is model-labelled, and its author never saw the rules. Do not tune on it.
#[test]
fn grouping_holds_up_on_the_held_out_set() {
    let patterns = |line: &str| {
        let cause: Value = serde_json::from_str(line).unwrap();
        let texts = cause["errorTexts"].as_array().unwrap().iter();
        texts
            .map(|error| causes::of(cause["errorType"].as_str(), text(error)))
            .collect::<std::collections::BTreeSet<_>>()
    };
    let causes: Vec<_> = include_str!("../data/held-out-groups.jsonl").lines().map(patterns).collect();
    let whole = causes.iter().filter(|cause| cause.len() == 1).count();
    let apart =
        causes.iter().filter(|cause| causes.iter().filter(|other| !other.is_disjoint(cause)).count() == 1).count();
    println!("held out: of {} causes, {whole} form one group and {apart} share no group with another", causes.len());
    assert!(whole * 100 >= causes.len() * 70);
    assert!(apart * 100 >= causes.len() * 90);
}
