//! Leases, settling and retries.

use crate::harness::*;

async fn lease_one(worker: &Caller) -> Value {
    worker.publish("s", "1").await;
    worker.receive().await.unwrap()
}

async fn renew(worker: &Caller, delivery: &Value) -> Answer {
    worker.post("/api/agent/renew", json!({"coordinates": delivery["coordinates"]})).await
}

#[tokio::test]
async fn a_renewed_lease_runs_for_its_whole_length_again() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let delivery = lease_one(&worker).await;
    app.advance(299).await;
    renew(&worker, &delivery).await.ok();
    app.advance(299).await;
    assert_eq!(worker.receive().await, None);
    app.advance(300).await;
    assert_eq!(worker.receive().await.unwrap()["attempt"], 2);
}

#[tokio::test]
async fn a_lease_that_runs_out_passes_to_the_next_attempt() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let first = lease_one(&worker).await;
    for attempt in 2..=5 {
        app.advance(300).await;
        let again = worker.receive().await.unwrap();
        assert_eq!(again["attempt"], attempt);
        assert_eq!(again["coordinates"]["originatingMessageId"], first["coordinates"]["messageId"]);
        renew(&worker, &first).await.problem(400, "lease_lost");
        worker.complete(&first).await.problem(400, "lease_lost");
    }
}

#[tokio::test]
async fn five_leases_that_run_out_end_in_a_dead_letter() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let operator = app.token(Reader).await;
    let first = lease_one(&worker).await;
    for _ in 2..=5 {
        app.advance(300).await;
        worker.receive().await.unwrap();
    }
    app.advance(300).await;
    let detail = operator.detail(&first).await;
    assert_eq!(detail["status"], "deadLettered");
    assert_eq!(column(&detail["history"], "attempt"), json!([1, 2, 3, 4, 5]));
    assert_eq!(operator.groups().await[0]["id"], detail["failureGroupId"]);
}

#[tokio::test]
async fn retries_back_off_and_then_fail() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let owner = app.token(Owner).await;
    let policy = json!({"maxAttempts": 3, "backoffSeconds": 10, "maxBackoffSeconds": 60});
    owner.put("/api/admin/endpoints/billing/retry-policy", policy).await.ok();
    let first = worker.failure("s", "1", "boom").await;
    // A repeated settle must not use up an attempt.
    worker.fail(&first, "boom").await.ok();
    for delay in [10, 20] {
        app.advance(delay / 2 - 1).await;
        assert_eq!(worker.receive().await, None);
        app.advance(delay / 2 + 1).await;
        worker.fail(&worker.receive().await.unwrap(), "boom").await.ok();
    }
    assert_eq!(owner.detail(&first).await["status"], "failed");
}

#[tokio::test]
async fn another_endpoint_cannot_settle_a_lease() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let delivery = lease_one(&worker).await;
    app.agent("other").await.complete(&delivery).await.problem(400, "lease_lost");
    worker.complete(&delivery).await.ok();
}

#[tokio::test]
async fn a_settle_can_be_repeated_but_not_changed() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let delivery = lease_one(&worker).await;
    worker.complete(&delivery).await.ok();
    worker.complete(&delivery).await.ok();
    worker.fail(&delivery, "no").await.problem(400, "lease_lost");
    assert_eq!(worker.receive().await, None);
}
