//! Jobs over what a search finds, and replays.

use crate::harness::*;

fn replay(filter: Value, endpoint: &str) -> Value {
    json!({"action": "replay", "filter": filter, "endpointId": endpoint})
}

#[tokio::test]
async fn a_job_acts_on_what_its_search_finds_and_its_action_applies_to() {
    let team = Team::start().await;
    team.worker.publish("done", r#""oslo""#).await;
    team.worker.drain().await;
    team.worker.failure("a", r#""oslo""#, "boom").await;
    team.worker.failure("b", r#""bergen""#, "boom").await;
    let order = json!({"action": "resubmit", "filter": {"text": "oslo"}});
    assert_eq!(team.owner.post("/api/jobs/preview", order.clone()).await.ok()["total"], 1);
    team.run_job(order).await;
    assert_eq!(team.owner.statuses().await, json!(["failed", "pending", "completed"]));
}

#[tokio::test]
async fn a_skip_job_takes_more_than_a_page_of_a_text_search() {
    let team = Team::start().await;
    team.worker.publish_all(vec![("s", r#""oslo""#); 700]).await;
    team.worker.publish("s", r#""bergen""#).await;
    assert_eq!(team.run_job(json!({"action": "skip", "filter": {"text": "oslo"}})).await["done"], 700);
    assert_eq!(team.worker.drain().await, [r#""bergen""#]);
}

#[tokio::test]
async fn a_misspelt_filter_starts_no_job() {
    let Team { owner, .. } = Team::start().await;
    owner.post("/api/jobs", json!({"action": "skip", "filter": {"txt": "oslo"}, "reason": "r"})).await.is(400);
    owner.post("/api/jobs", json!({"action": "skip", "reason": "r"})).await.is(400);
}

#[tokio::test]
async fn a_replay_gives_each_event_once_and_in_order_to_its_endpoint_alone() {
    let team = Team::start().await;
    let mail = team.app.worker("mail").await;
    let newcomer = team.app.agent("analytics").await;
    let payloads = Vec::from_iter((0..250).map(|n| n.to_string()));
    team.worker.publish_all(payloads.iter().map(|payload| ("s", &**payload))).await;
    assert_eq!(team.run_job(replay(json!({}), "analytics")).await["total"], 250);
    assert_eq!(newcomer.drain().await, payloads);
    let counts = team.owner.get("/api/overview").await.ok()["counts"].take();
    assert_eq!([&counts["pending"], &counts["deferred"]], [2, 498]);
    assert_eq!(mail.receive().await.unwrap()["replay"], false);
}

#[tokio::test]
async fn a_replay_is_marked_and_keeps_its_event_id_beside_the_first_message() {
    let team = Team::start().await;
    let published = team.worker.publish("s", "1").await;
    team.worker.drain().await;
    let job = team.run_job(replay(json!({"status": ["completed"]}), "billing")).await;
    let delivery = team.worker.receive().await.unwrap();
    assert_eq!([&delivery["replay"], &delivery["coordinates"]["eventId"]], [&json!(true), &published["eventId"]]);
    team.worker.fail(&delivery, "boom").await.ok();
    let listed = team.owner.search(json!({})).await;
    assert_eq!(column(&listed, "status"), json!(["failed", "completed"]));
    assert_eq!(column(&listed, "replayJobId"), json!([job["jobId"], null]));
    assert_totals_equal_rows(&team.owner).await;
}

#[tokio::test]
async fn a_replayed_message_is_found_by_its_words() {
    let team = Team::start().await;
    team.app.agent("analytics").await;
    team.worker.publish("s", r#""oslo""#).await;
    team.run_job(replay(json!({"text": "oslo"}), "analytics")).await;
    assert_eq!(
        column(&team.owner.search(json!({"text": "oslo"})).await, "endpointId"),
        json!(["analytics", "billing"])
    );
}

#[tokio::test]
async fn a_replay_whose_trial_fails_stops() {
    let team = Team::start().await;
    team.worker.publish_all(vec![("", "1"); 5]).await;
    team.worker.drain().await;
    let mut order = replay(json!({}), "billing");
    order["trialSize"] = json!(1);
    let job = team.run_job(order).await;
    team.worker.fail(&team.worker.receive().await.unwrap(), "boom").await.ok();
    team.app.advance(0).await;
    let job = team.owner.get(&format!("/api/jobs/{}", text(&job["jobId"]))).await.ok();
    assert_eq!([&job["state"], &job["done"]], [&json!("stopped"), &json!(1)]);
}

#[tokio::test]
async fn a_replay_needs_an_endpoint_that_exists() {
    let Team { owner, .. } = Team::start().await;
    let order = json!({"action": "replay", "filter": {}, "reason": "r"});
    owner.post("/api/jobs", order).await.is(400).says("endpointId");
    owner.post("/api/jobs", json!({"action": "replay", "filter": {}, "reason": "r", "endpointId": "x"})).await.is(404);
}

#[tokio::test]
async fn a_replays_preview_refuses_an_endpoint_that_does_not_exist() {
    let Team { owner, .. } = Team::start().await;
    owner.post("/api/jobs/preview", replay(json!({}), "x")).await.is(404);
}

#[tokio::test]
async fn the_search_page_leads_to_a_preview_and_a_job() {
    let Team { app, worker, owner } = Team::start().await;
    worker.publish_all([("a", r#""oslo""#), ("b", r#""bergen""#)]).await;
    let operator = app.signed_in(Contributor).await;
    let preview = operator.get(&operator.get("/messages?q=oslo").await.link("Skip…")).await;
    preview.form("/jobs").with("reason", "not ours").send(&operator).await.is(303);
    app.advance(0).await;
    assert_eq!(owner.statuses().await, json!(["pending", "skipped"]));
}
