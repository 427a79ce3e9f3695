//! Subscriptions to a prefix, and polls for several types.

use crate::harness::*;

async fn subscribe(agent: &Caller, pattern: &str) {
    agent.post("/api/agent/subscribe", json!({"eventTypeId": pattern})).await.ok();
}

/// Each has its type as its payload.
async fn publish_each(agent: &Caller, event_types: &[&str]) {
    for event_type in event_types {
        agent.define(event_type).await;
        agent.publish_with(json!({"eventTypeId": event_type, "payload": json!(event_type).to_string()})).await.ok();
    }
}

async fn types_polled(agent: &Caller, query: &str) -> Value {
    let answer = agent.get(&format!("/api/agent/receive-batch?waitSeconds=0&{query}")).await;
    if answer.status == 204 { json!([]) } else { column(&answer.ok()["messages"], "eventTypeId") }
}

#[tokio::test]
async fn a_prefix_takes_earlier_and_later_types_and_no_others() {
    let Team { worker, .. } = Team::start().await;
    publish_each(&worker, &["github.push"]).await;
    subscribe(&worker, "github.*").await;
    publish_each(&worker, &["github.issue.opened", "githubber", "GitHub.push", "gitlab.push"]).await;
    assert_eq!(types_polled(&worker, "").await, json!(["github.push", "github.issue.opened"]));
}

#[tokio::test]
async fn a_prefix_has_no_other_wildcard() {
    let Team { worker, .. } = Team::start().await;
    subscribe(&worker, "a_b*").await;
    publish_each(&worker, &["axb.one", "a_b.two"]).await;
    assert_eq!(types_polled(&worker, "").await, json!(["a_b.two"]));
}

#[tokio::test]
async fn overlapping_subscriptions_deliver_once() {
    let Team { worker, .. } = Team::start().await;
    for pattern in ["github.*", "github.push", "git*"] {
        subscribe(&worker, pattern).await;
    }
    publish_each(&worker, &["github.push"]).await;
    assert_eq!(worker.drain().await.len(), 1);
}

#[tokio::test]
async fn ending_a_prefix_keeps_what_another_subscription_covers() {
    let Team { app, worker, owner } = Team::start().await;
    subscribe(&worker, "github.*").await;
    subscribe(&worker, "github.push").await;
    publish_each(&worker, &["github.push", "github.fork"]).await;
    owner.delete("/api/admin/endpoints/billing/subscriptions/github.*").await.is(202);
    app.advance(0).await;
    assert_eq!(owner.statuses().await, json!(["skipped", "pending"]));
}

#[tokio::test]
async fn a_poll_takes_the_types_that_it_names() {
    for query in ["eventTypeId=a.one&eventTypeId=a.two", "eventTypeId=a.one,%20a.two", "eventTypeId=a.*"] {
        let Team { worker, .. } = Team::start().await;
        subscribe(&worker, "*").await;
        publish_each(&worker, &["a.two", "b.one", "a.one"]).await;
        assert_eq!(types_polled(&worker, query).await, json!(["a.two", "a.one"]), "{query}");
    }
}

#[tokio::test]
async fn a_waiting_poll_is_woken_by_a_new_type_under_its_prefix() {
    let Team { app, worker, .. } = Team::start().await;
    let publishing = async {
        until(async || app.limits.receive.idle() == 1).await;
        publish_each(&worker, &["github.push"]).await;
    };
    let (answer, ()) = tokio::join!(worker.get("/api/agent/receive?waitSeconds=60&eventTypeId=x,github.*"), publishing);
    assert_eq!(answer.ok()["eventTypeId"], "github.push");
}

#[tokio::test]
async fn a_key_cannot_widen_its_scope_with_a_prefix() {
    let Team { app, owner, .. } = Team::start().await;
    let key = owner.post("/api/admin/keys", json!({"endpointId": "mail", "eventTypes": ["github.*"]})).await.json();
    let agent = app.anonymous().bearer(text(&key["secret"]));
    subscribe(&agent, "github.issue.*").await;
    agent.post("/api/agent/subscribe", json!({"eventTypeId": "git*"})).await.is(403);
    agent.get("/api/agent/receive?waitSeconds=0&eventTypeId=github.push,*").await.is(403);
}
