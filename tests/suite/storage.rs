//! The database's size and growth, the reserve, and purges as jobs.

use weir_store::disk::WritePurpose;

use crate::harness::*;

const DAY: u64 = 86_400;
const MEBIBYTE: i64 = 1 << 20;
const STORAGE: &str = "/api/admin/storage";

/// Only SQLite has a reserve, so these run on it whichever database the others use. A third of 18 MiB is kept.
async fn with_12_mebibytes() -> Team {
    Team::of(TestApp::on(Database::sqlite(), &[("Database__MaxSizeMiB", "18")]).await).await
}

/// It is random, or PostgreSQL would compress it.
async fn publish_mebibyte(worker: &Caller) -> Answer {
    let text = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(MEBIBYTE as usize - 2));
    worker.publish_with(json!({"payload": format!("\"{text}\"")})).await
}

/// Returns the refusal.
async fn fill(worker: &Caller) -> Answer {
    for _ in 0..18 {
        let answer = publish_mebibyte(worker).await;
        if answer.status != 200 {
            return answer;
        }
    }
    panic!("no publish was refused");
}

async fn storage_alerts(Team { app, owner, .. }: &Team) -> Vec<Value> {
    app.watch(0).await;
    let alerts = owner.get("/api/alerts").await.ok()["alerts"].take();
    alerts.as_array().unwrap().iter().filter(|alert| alert["when"] == "storage_low").cloned().collect()
}

/// Returns the job's address in the API.
async fn start_purge(app: &TestApp) -> String {
    let browser = app.signed_in(Owner).await;
    let form = browser.get("/admin/storage").await.form("/admin/purge").with("olderThanDays", "0");
    let confirmation = form.send(&browser).await.after("This deletes").form("/admin/purge");
    format!("/api{}", confirmation.with("confirmed", "true").send(&browser).await.is(303).header("location"))
}

async fn complete_many(worker: &Caller, count: usize) {
    let sessions = Vec::from_iter((0..count).map(|index| index.to_string()));
    worker.publish_all(sessions.iter().map(|session| (&**session, "1"))).await;
    worker.drain_in_batches().await;
}

#[tokio::test]
async fn at_the_reserve_publishes_are_refused_and_settles_are_not() {
    let Team { owner, worker, app: _app } = with_12_mebibytes().await;
    fill(&worker).await.problem(503, "storage_full").says("purge");
    worker.publish_with(json!({})).await.problem(503, "storage_full");
    let report = owner.get(STORAGE).await.ok();
    assert_eq!((&report["isRefusingPublishes"], &report["reserveBytes"]), (&json!(true), &json!(6 * MEBIBYTE)));
    assert_eq!(worker.drain().await.len(), 12);
}

#[tokio::test]
async fn a_settle_may_still_publish_its_follow_ups_at_the_reserve() {
    let Team { worker, app: _app, .. } = with_12_mebibytes().await;
    fill(&worker).await.is(503);
    let delivery = worker.receive().await.unwrap();
    let ending = json!({"outcome": "complete", "publish": [{"eventTypeId": TYPE, "payload": "1"}]});
    worker.settle(&delivery, ending).await.ok();
}

#[tokio::test]
async fn failures_cannot_use_up_the_reserve() {
    let Team { owner, worker, app: _app } = with_12_mebibytes().await;
    let sessions = Vec::from_iter((0..1_000).map(|index| index.to_string()));
    worker.publish_all(sessions.iter().map(|session| (&**session, "1"))).await;
    fill(&worker).await.is(503);
    let refusal = loop {
        let poll = worker.get("/api/agent/receive?waitSeconds=0").await;
        if poll.status != 200 {
            break poll;
        }
        worker.fail(&poll.json(), &"at Orders.Book()\n".repeat(2_000)).await.ok();
    };
    refusal.problem(503, "storage_full");
    let report = owner.get(STORAGE).await.ok();
    assert!(report["isRefusingDeliveries"] == true && report["freeBytes"].as_i64() > Some(2 * MEBIBYTE), "{report}");
}

#[tokio::test]
async fn storage_says_that_polls_are_refused_while_a_write_in_progress_takes_the_space() {
    let Team { app, owner, worker } = with_12_mebibytes().await;
    worker.publish_with(json!({})).await.ok();
    let reservation = app.app.store.reserve_space(16 * MEBIBYTE, WritePurpose::FollowUp).await.unwrap();
    worker.get("/api/agent/receive?waitSeconds=0").await.problem(503, "storage_full");
    assert_eq!(owner.get(STORAGE).await.ok()["isRefusingDeliveries"], true);
    drop(reservation);
    assert_eq!(owner.get(STORAGE).await.ok()["isRefusingDeliveries"], false);
}

#[tokio::test]
async fn publishing_resumes_by_itself_after_a_purge() {
    let Team { app, worker, .. } = with_12_mebibytes().await;
    fill(&worker).await.is(503);
    worker.drain().await;
    app.signed_in(Owner).await.get("/admin/storage").await.says("publishes are refused. Agents");
    start_purge(&app).await;
    app.advance(0).await;
    publish_mebibyte(&worker).await.ok();
}

#[tokio::test]
async fn a_replay_that_waits_for_space_does_not_hold_up_a_purge() {
    let Team { app, owner, worker } = with_12_mebibytes().await;
    fill(&worker).await.is(503);
    worker.drain().await;
    let endpoint = owner.search(json!({})).await[0]["endpointId"].take();
    let replay =
        json!({"action": "replay", "filter": {"eventTypeId": TYPE}, "endpointId": endpoint, "reason": "again"});
    owner.post("/api/jobs", replay).await.is(202);
    let purge = start_purge(&app).await;
    app.advance(0).await;
    assert_eq!(owner.get(&purge).await.ok()["state"], "completed");
}

#[tokio::test]
async fn the_default_alert_opens_while_publishes_are_still_taken() {
    let team = with_12_mebibytes().await;
    assert!(storage_alerts(&team).await.is_empty());
    for _ in 0..7 {
        publish_mebibyte(&team.worker).await.ok();
    }
    let alerts = storage_alerts(&team).await;
    assert!(text(&alerts[0]["detail"]).contains("has room for 4."), "{alerts:?}");
}

#[tokio::test]
async fn the_alert_opens_when_the_growth_would_fill_the_disk_within_a_week() {
    let team = Team::of(TestApp::with(&[("Database__MaxSizeMiB", "100")]).await).await;
    team.app.run_tasks(&["sampling the size"]).await;
    team.app.advance(DAY).await;
    assert!(storage_alerts(&team).await.is_empty());
    for _ in 0..14 {
        publish_mebibyte(&team.worker).await.ok();
    }
    let alerts = storage_alerts(&team).await;
    assert!(text(&alerts[0]["detail"]).contains("days at its growth"), "{alerts:?}");
}

#[tokio::test]
async fn growth_is_by_the_day_however_old_the_sample_is() {
    for (seconds, mebibytes_a_day) in [(3_600, 4), (DAY, 4), (4 * DAY, 1)] {
        let Team { app, owner, worker } = Team::start().await;
        app.run_tasks(&["sampling the size"]).await;
        app.advance(seconds).await;
        for _ in 0..4 {
            publish_mebibyte(&worker).await.ok();
        }
        let growth = owner.get(STORAGE).await.ok()["growthBytesPerDay"].as_f64().unwrap();
        assert_eq!((growth / MEBIBYTE as f64).round() as i64, mebibytes_a_day, "after {seconds} s");
    }
}

#[tokio::test]
async fn the_metrics_have_the_size_and_the_free_space() {
    let Team { owner, app: _app, .. } = Team::of(TestApp::with(&[("Database__MaxSizeMiB", "100")]).await).await;
    let metrics = owner.get("/metrics").await;
    let figure = |name: &str| between(&metrics.text, &format!("\n{name} "), "\n").parse::<i64>().unwrap();
    assert!(figure("weir_database_size_bytes") > 0);
    assert!((80 * MEBIBYTE..100 * MEBIBYTE).contains(&figure("weir_storage_free_bytes")));
}

#[tokio::test]
async fn a_purge_from_the_console_is_a_job_that_shows_its_progress() {
    let Team { app, owner, worker } = Team::start().await;
    complete_many(&worker, 600).await;
    let job = start_purge(&app).await;
    app.job_runner.advance().await.unwrap();
    let midway = owner.get(&job).await.ok();
    assert_eq!((&midway["done"], &midway["total"], &midway["outcome"]), (&json!(500), &json!(600), &json!("pending")));
    app.advance(0).await;
    app.signed_in(Reader).await.get(job.trim_start_matches("/api")).await.says("600 messages purged.");
    assert_eq!(owner.search(json!({})).await, json!([]));
}

#[tokio::test]
async fn a_cancelled_purge_keeps_the_rest() {
    let Team { app, owner, worker } = Team::start().await;
    complete_many(&worker, 510).await;
    let job = start_purge(&app).await;
    app.job_runner.advance().await.unwrap();
    owner.post(&format!("{job}/cancel"), json!({})).await.ok();
    app.advance(0).await;
    assert_eq!(owner.get("/api/overview").await.ok()["counts"]["completed"], 10);
}

#[tokio::test]
async fn a_purge_cannot_be_started_on_a_search() {
    let Team { owner, app: _app, .. } = Team::start().await;
    let order = json!({"action": "purge", "filter": {"eventTypeId": TYPE}, "reason": "old"});
    owner.post("/api/jobs", order).await.is(400).says("/api/admin/purges");
}

#[tokio::test]
async fn a_database_of_format_2_gains_the_default_rule() {
    let app = TestApp::on(Database::of_format_2("features-").await.0, &[]).await;
    let rules = app.alert_rules.list(&weir_access::rights::Authorized::system()).await.unwrap();
    assert_eq!(
        rules.iter().filter(|rule| rule.id.as_str() == "storage-low" && rule.sends_to(&"any".into())).count(),
        1
    );
}
