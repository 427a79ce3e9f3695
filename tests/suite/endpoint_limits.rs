//! An endpoint's default lease and limits, and taking a message back.

use crate::harness::*;

async fn limited(limits: Value) -> Team {
    let team = Team::start().await;
    team.owner.put("/api/admin/endpoints/billing/limits", limits).await.ok();
    team
}

async fn receive_all(worker: &Caller) -> usize {
    worker.receive_up_to(100).await.as_array().unwrap().len()
}

#[tokio::test]
async fn a_poll_that_names_no_lease_gets_the_endpoints() {
    let Team { app, worker, .. } = limited(json!({"defaultLeaseSeconds": 7})).await;
    worker.publish("s", "1").await;
    assert_eq!(worker.receive().await.unwrap()["leaseExpiresAt"], json!(app.now().plus_seconds(7)));
}

#[tokio::test]
async fn pollers_on_two_servers_together_keep_to_the_limit_in_flight() {
    let Team { app, worker, .. } = limited(json!({"maxInFlight": 3})).await;
    let other = app.another().await;
    let workers = [worker.at(&other.url), worker];
    workers[0].publish_all(vec![("", "1"); 20]).await;
    assert_eq!(race(10, |n| receive_all(&workers[n % 2])).await.iter().sum::<usize>(), 3);
}

#[tokio::test]
async fn a_settle_wakes_a_poll_that_waits_for_room() {
    let Team { app, worker, .. } = limited(json!({"maxInFlight": 1})).await;
    worker.publish_all([("a", "1"), ("b", "2")]).await;
    let first = worker.receive().await.unwrap();
    let settling = async {
        until(async || app.limits.receive.idle() == 1).await;
        worker.complete(&first).await.ok();
    };
    let (answer, _) = tokio::join!(worker.get("/api/agent/receive?waitSeconds=60"), settling);
    assert_eq!(answer.ok()["payload"], "2");
}

#[tokio::test]
async fn deliveries_keep_to_the_rate_however_long_it_was_idle() {
    let Team { app, worker, .. } = limited(json!({"maxPerSecond": 5})).await;
    worker.publish_all(vec![("", "1"); 100]).await;
    app.advance(100).await;
    let mut delivered = 0;
    for _ in 0..40 {
        delivered += receive_all(&worker).await;
        app.clock.advance(std::time::Duration::from_millis(100));
    }
    assert!((19..=25).contains(&delivered), "{delivered}");
}

#[tokio::test]
async fn a_full_backlog_refuses_publishes_until_there_is_room() {
    let team = limited(json!({"maxBacklog": 2})).await;
    team.worker.publish_all([("a", "1"), ("b", "2")]).await;
    team.worker.publish_with(json!({})).await.problem(503, "backlog_full").says("billing");
    assert!(team.conditions().await.as_array().unwrap().contains(&json!("backlogFull")));
    team.worker.complete(&team.worker.receive().await.unwrap()).await.ok();
    team.worker.publish_with(json!({})).await.ok();
}

#[tokio::test]
async fn a_full_backlog_refuses_no_other_endpoints_type() {
    let Team { worker, .. } = limited(json!({"maxBacklog": 1})).await;
    worker.publish("a", "1").await;
    worker.define("other").await;
    worker.publish_with(json!({"eventTypeId": "other"})).await.ok();
}

#[tokio::test]
async fn an_attempt_cannot_be_renewed_past_its_limit() {
    let Team { app, worker, .. } = limited(json!({"maxAttemptSeconds": 100})).await;
    worker.publish("s", "1").await;
    let end = app.now().plus_seconds(100);
    let renewal = json!({"coordinates": worker.receive().await.unwrap()["coordinates"], "leaseSeconds": 60});
    app.advance(90).await;
    assert_eq!(worker.post("/api/agent/renew", renewal.clone()).await.ok()["leaseExpiresAt"], json!(end));
    app.advance(10).await;
    worker.post("/api/agent/renew", renewal).await.problem(400, "lease_lost");
    assert_eq!(worker.receive().await.unwrap()["attempt"], 2);
}

#[tokio::test]
async fn limits_that_make_no_sense_are_refused() {
    let Team { owner, .. } = Team::start().await;
    for limits in [json!({"maxInFlight": 0}), json!({"maxPerSecond": -1}), json!({"maxInFligt": 1})] {
        owner.put("/api/admin/endpoints/billing/limits", limits).await.is(400);
    }
}

#[tokio::test]
async fn a_message_that_is_taken_back_goes_out_again_and_its_holder_has_lost_it() {
    let Team { worker, owner, .. } = Team::start().await;
    worker.publish_all([("s", "1"), ("s", "2")]).await;
    let hung = worker.receive().await.unwrap();
    owner.act("take-back", &hung).await.ok();
    let again = worker.receive().await.unwrap();
    worker.complete(&hung).await.problem(400, "lease_lost");
    owner.act("take-back", &hung).await.is(409);
    assert_eq!(again["payload"], "1");
}
