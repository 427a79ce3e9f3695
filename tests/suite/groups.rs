use base64::prelude::{BASE64_STANDARD, Engine};
use weir::causes;

use crate::harness::*;

#[test]
fn what_varies_is_masked_and_causes_stay_apart() {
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
    let causes: Vec<[String; 2]> = vec![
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
    ];
    let mut seen = std::collections::HashSet::new();
    for [one, other] in causes {
        assert_eq!(causes::of(None, &one), causes::of(None, &other));
        assert!(seen.insert(causes::of(None, &one)), "{one}");
    }
}

#[tokio::test]
async fn groups_count_open_failures_exactly() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.token(Contributor).await);
    let first = worker.failure("a", "1", "Order 1 not found").await;
    app.advance(60).await;
    worker.failure("b", "2", "Order 22 not found").await;
    let other = worker.failure("c", "3", "Disk full").await;
    worker.publish("a", "4").await;
    let groups = operator.groups().await;
    assert_eq!(
        ["pattern", "count", "blockedSessions", "waiting"].map(|field| column(&groups, field)),
        [json!(["Order <*> not found", "Disk full"]), json!([2, 1]), json!([2, 1]), json!([1, 0])]
    );
    assert_eq!(
        (&groups[0]["firstSeen"], &groups[0]["lastSeen"]),
        (&json!(app.now().plus_seconds(-60)), &json!(app.now()))
    );

    let page = operator.get("/api/failure-groups?maxItemCount=1").await.ok();
    let rest =
        operator.get(&format!("/api/failure-groups?continuationToken={}", text(&page["continuationToken"]))).await.ok();
    assert_eq!(column(&rest["groups"], "pattern"), json!(["Disk full"]));
    operator.act("resubmit", &first).await.ok();
    operator.act("skip", &other).await.ok();
    let groups = operator.groups().await;
    assert_eq!(["count", "waiting"].map(|field| column(&groups, field)), [json!([1]), json!([0])]);
}

#[tokio::test]
async fn the_webhook_is_signed_retried_and_called_once_for_each_new_group() {
    let (hook, secret) = (Mock::start().await, [7; 32]);
    let app = TestApp::with(&[
        ("Webhook__Url", &hook.url),
        ("Webhook__Secret", &format!("whsec_{}", BASE64_STANDARD.encode(secret))),
    ])
    .await;
    let worker = app.worker("billing").await;
    worker.failure("a", "1", "<!channel> order 1 broke").await;
    worker.failure("b", "1", "<!channel> order 2 broke").await;
    app.advance(0).await;
    hook.reply("/", json!("ok"));
    app.advance(2).await;
    app.advance(86_400).await;

    let [(refused, _), (headers, body)] = &hook.calls()[..] else { panic!("{:?}", hook.calls()) };
    assert_eq!(refused["webhook-id"], headers["webhook-id"]);
    let signed = format!(
        "{}.{}.{body}",
        headers["webhook-id"].to_str().unwrap(),
        headers["webhook-timestamp"].to_str().unwrap()
    );
    let signature =
        BASE64_STANDARD.decode(headers["webhook-signature"].to_str().unwrap().strip_prefix("v1,").unwrap()).unwrap();
    ring::hmac::verify(&ring::hmac::Key::new(ring::hmac::HMAC_SHA256, &secret), signed.as_bytes(), &signature).unwrap();
    let slack_text = serde_json::from_str::<Value>(body).unwrap()["text"].take();
    assert!(
        text(&slack_text).contains("&lt;!channel&gt;") && text(&slack_text).contains(&format!("{}/failures/", app.url))
    );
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
    assert!(whole * 100 >= causes.len() * 70 && apart * 100 >= causes.len() * 90);
}
