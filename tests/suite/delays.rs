//! Events that are published for later, and agents that say when to try again.

use crate::harness::*;

async fn with_retries() -> Team {
    let team = Team::start().await;
    let policy = json!({"maxAttempts": 3, "backoffSeconds": 10, "maxBackoffSeconds": 10});
    team.owner.put("/api/admin/endpoints/billing/retry-policy", policy).await.ok();
    team
}

async fn settle_next(worker: &Caller, ending: Value) -> Value {
    let delivery = worker.receive().await.unwrap();
    worker.settle(&delivery, ending).await.ok();
    delivery
}

#[tokio::test]
async fn a_delayed_event_is_scheduled_until_it_is_due() {
    let Team { app, worker, owner } = Team::start().await;
    worker.publish_with(json!({"delaySeconds": 60})).await.ok();
    worker.publish_with(json!({"deliverAt": app.now().plus_seconds(60)})).await.ok();
    app.advance(59).await;
    assert_eq!(owner.statuses().await, json!(["scheduled", "scheduled"]));
    assert_eq!(worker.receive().await, None);
    app.advance(1).await;
    assert_eq!(worker.drain().await.len(), 2);
    assert_totals_equal_rows(&owner).await;
}

#[tokio::test]
async fn a_scheduled_message_blocks_nothing_and_joins_its_sessions_tail() {
    let Team { app, worker, .. } = Team::start().await;
    worker.publish_with(json!({"sessionId": "s", "payload": "0", "delaySeconds": 60})).await.ok();
    worker.publish_all([("s", "1"), ("s", "2")]).await;
    let first = worker.receive().await.unwrap();
    app.advance(60).await;
    worker.publish("s", "3").await;
    worker.complete(&first).await.ok();
    assert_eq!(first["payload"], "1");
    assert_eq!(worker.drain().await, ["2", "0", "3"]);
}

#[tokio::test]
async fn scheduled_messages_of_one_session_go_in_the_order_of_their_times() {
    let Team { app, worker, .. } = Team::start().await;
    for seconds in [30, 10, 20] {
        worker
            .publish_with(json!({"sessionId": "s", "payload": seconds.to_string(), "delaySeconds": seconds}))
            .await
            .ok();
    }
    app.advance(60).await;
    assert_eq!(worker.drain().await, ["10", "20", "30"]);
}

#[tokio::test]
async fn a_time_that_has_passed_means_now() {
    let Team { worker, .. } = Team::start().await;
    worker.publish_with(json!({"deliverAt": "2001-01-01T00:00:00+01:00"})).await.ok();
    worker.publish_with(json!({"delaySeconds": 0})).await.ok();
    assert_eq!(worker.drain().await.len(), 2);
}

#[tokio::test]
async fn a_delay_that_makes_no_sense_is_refused() {
    let Team { worker, owner, .. } = Team::start().await;
    for fields in [
        json!({"delaySeconds": -1}),
        json!({"delaySeconds": 1e300}),
        json!({"deliverAt": "9999-01-01T00:00:00Z"}),
        json!({"deliverAt": "soon"}),
        json!({"delaySeconds": 1, "deliverAt": "2001-01-01T00:00:00Z"}),
    ] {
        worker.publish_with(fields).await.is(400);
    }
    assert_eq!(owner.statuses().await, json!([]));
}

#[tokio::test]
async fn a_first_subscriber_does_not_get_a_delayed_event_early() {
    let Team { app, worker, .. } = Team::start().await;
    worker.define("later").await;
    worker.publish_with(json!({"eventTypeId": "later", "delaySeconds": 60})).await.ok();
    worker.post("/api/agent/subscribe", json!({"eventTypeId": "later"})).await.ok();
    assert_eq!(worker.receive().await, None);
    app.advance(60).await;
    assert_eq!(worker.drain().await, ["1"]);
}

#[tokio::test]
async fn an_operator_can_send_a_scheduled_message_now_and_once() {
    let Team { app, worker, owner } = Team::start().await;
    worker.publish_with(json!({"delaySeconds": 60})).await.ok();
    let message = owner.search(json!({})).await[0].take();
    owner.act("send-now", &message).await.ok();
    owner.act("send-now", &message).await.is(409);
    assert_eq!(worker.drain().await, ["1"]);
    app.advance(60).await;
    assert_eq!(worker.receive().await, None);
    assert_eq!(owner.audits(json!({"eventId": message["eventId"]})).await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn skipping_a_scheduled_message_frees_no_other() {
    let Team { app, worker, owner } = Team::start().await;
    worker.publish_with(json!({"sessionId": "s", "delaySeconds": 60})).await.ok();
    let scheduled = owner.search(json!({})).await[0].take();
    worker.failure("s", "2", "boom").await;
    worker.publish("s", "3").await;
    owner.act("skip", &scheduled).await.ok();
    app.advance(60).await;
    assert_eq!(owner.statuses().await, json!(["deferred", "failed", "skipped"]));
}

#[tokio::test]
async fn a_failure_that_is_not_retryable_skips_the_retries() {
    let Team { worker, owner, .. } = with_retries().await;
    worker.publish("s", "1").await;
    settle_next(&worker, json!({"outcome": "fail", "errorText": "no", "retryable": false})).await;
    assert_eq!(owner.statuses().await, json!(["failed"]));
}

#[tokio::test]
async fn a_failure_sets_the_delay_before_its_next_retry() {
    let Team { app, worker, .. } = with_retries().await;
    worker.publish("s", "1").await;
    settle_next(&worker, json!({"outcome": "fail", "errorText": "no", "delaySeconds": 600})).await;
    app.advance(599).await;
    assert_eq!(worker.receive().await, None);
    app.advance(1).await;
    assert_eq!(worker.receive().await.unwrap()["attempt"], 2);
}

#[tokio::test]
async fn a_message_that_is_handed_back_spends_no_attempt_and_keeps_its_place() {
    let Team { app, worker, .. } = Team::start().await;
    worker.publish_all([("s", "1"), ("s", "2")]).await;
    for _ in 0..7 {
        let delivery = settle_next(&worker, json!({"outcome": "retry", "delaySeconds": 5})).await;
        assert_eq!([&delivery["payload"], &delivery["attempt"]], [&json!("1"), &json!(1)]);
        assert_eq!(worker.receive().await, None);
        app.advance(5).await;
    }
    assert_eq!(worker.drain().await, ["1", "2"]);
}

#[tokio::test]
async fn handing_back_again_does_not_end_the_next_lease() {
    let Team { worker, owner, .. } = Team::start().await;
    worker.publish("s", "1").await;
    let retry = json!({"outcome": "retry", "delaySeconds": 0});
    let first = settle_next(&worker, retry.clone()).await;
    worker.receive().await.unwrap();
    worker.settle(&first, retry).await.ok();
    assert_eq!(owner.statuses().await, json!(["processing"]));
}

#[tokio::test]
async fn handing_back_for_long_shows_in_the_endpoints_health() {
    let team = Team::start().await;
    team.worker.publish("s", "1").await;
    let mut seen = Vec::new();
    for _ in 0..7 {
        settle_next(&team.worker, json!({"outcome": "retry", "delaySeconds": 60})).await;
        seen.push(team.conditions().await);
        team.app.advance(60).await;
    }
    assert_eq!([&seen[1], &seen[6]], [&json!([]), &json!(["postponed"])]);
}

#[tokio::test]
async fn handing_back_without_end_does_not_grow_the_history() {
    let Team { worker, owner, .. } = Team::start().await;
    worker.publish("s", "1").await;
    for _ in 0..60 {
        settle_next(&worker, json!({"outcome": "retry", "delaySeconds": 0})).await;
    }
    let detail = owner.detail(&owner.search(json!({})).await[0]).await;
    assert!(detail["history"].as_array().unwrap().len() <= 25, "{detail}");
}
