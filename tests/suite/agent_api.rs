use axum::http::Method;

use crate::harness::*;

#[tokio::test]
async fn every_subscriber_gets_the_payload_byte_for_byte() {
    let app = TestApp::start().await;
    let (billing, mail) = (app.worker("billing").await, app.worker("mail").await);
    let payload = r#"{ "z":1.10, "a":123456789012345678901234567890,"e":1E400, "s":"\u00e9\u0000" }"#;
    assert_eq!(billing.publish("s", payload).await["subscribers"], 2);
    billing
        .raw(
            "/api/agent/publish",
            "application/json",
            format!(r#"{{"eventTypeId":"{TYPE}","sessionId":null,"payload":{payload}}}"#),
        )
        .await
        .ok();
    assert_eq!(billing.drain().await, [payload, payload]);
    assert_eq!(mail.drain().await, [payload, payload]);
}

#[tokio::test]
async fn a_type_is_defined_once_and_names_the_session() {
    let app = TestApp::start().await;
    let agent = app.agent("shop").await;
    let define = |schema: &str| {
        agent.post(
            "/api/agent/event-types",
            json!({"eventTypeId": TYPE, "jsonSchema": schema, "sessionKeyPath": "$.order.id"}),
        )
    };
    define(r#"{"type":"object","required":["order"]}"#).await.ok();
    define(r#"{"required": ["order"], "type": "object"}"#).await.ok();
    define("{}").await.problem(409, "schema_conflict");
    assert_eq!(
        agent.publish("", r#"{"order":{"id":12345678901234567890123}}"#).await["sessionId"],
        "12345678901234567890123"
    );
    assert_eq!(agent.publish("given", r#"{"order":{"id":1}}"#).await["sessionId"], "given");
    assert_eq!(text(&agent.publish("", r#"{"order":{}}"#).await["sessionId"]).len(), 36);
    let catalog = agent.get("/api/agent/catalog").await.ok();
    assert_eq!(
        (&catalog["endpoints"], column(&catalog["eventTypes"], "eventTypeId")),
        (&json!(["shop"]), json!([TYPE]))
    );
}

#[tokio::test]
async fn a_failure_blocks_its_own_session_until_it_is_resubmitted() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let failed = worker.failure("a", "1", "boom").await;
    worker.publish("a", "2").await;
    worker.publish("b", "3").await;
    assert_eq!(worker.drain().await, ["3"]);
    app.token(Contributor).await.act("resubmit", &failed).await.ok();
    assert_eq!(worker.drain().await, ["1", "2"]);
}

#[tokio::test]
async fn unrouted_events_join_the_tail_of_their_session_at_the_first_subscriber() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.token(Contributor).await);
    worker.post("/api/agent/event-types", json!({"eventTypeId": "late", "jsonSchema": {}})).await.ok();
    for (session, payload) in [("a", "10"), ("a", "11"), ("b", "12"), ("b", "13")] {
        let published = worker
            .post("/api/agent/publish", json!({"eventTypeId": "late", "sessionId": session, "payload": payload}))
            .await;
        assert_eq!(published.ok()["subscribers"], 0);
    }
    let failed = worker.failure("a", "1", "boom").await;
    worker.publish("a", "2").await;
    worker.post("/api/agent/subscribe", json!({"eventTypeId": "late"})).await.ok();
    worker.publish("a", "3").await;
    assert_eq!(operator.groups().await[0]["waiting"], 4);
    operator.act("skip", &failed).await.ok();
    assert_eq!(worker.drain().await, ["12", "13", "2", "10", "11", "3"]);
    app.agent("second").await.get("/api/agent/receive?waitSeconds=0&eventTypeId=late").await.is(204);
}

#[tokio::test]
async fn leases_are_renewed_run_out_and_end_in_a_dead_letter() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    worker.publish("s", "1").await;
    let first = worker.receive().await.unwrap();
    let renew = || worker.post("/api/agent/renew", json!({"coordinates": first["coordinates"]}));
    app.advance(299).await;
    renew().await.ok();
    app.advance(299).await;
    assert_eq!(worker.receive().await, None);

    for attempt in 2..=5 {
        app.advance(300).await;
        let again = worker.receive().await.unwrap();
        assert_eq!(
            (&again["attempt"], &again["coordinates"]["originatingMessageId"]),
            (&json!(attempt), &first["coordinates"]["messageId"])
        );
        renew().await.problem(400, "lease_lost");
        worker.complete(&first).await.problem(400, "lease_lost");
    }
    app.advance(300).await;
    let operator = app.token(Reader).await;
    let detail = operator.detail(&first).await;
    assert_eq!(
        (&detail["status"], column(&detail["history"], "attempt")),
        (&json!("deadLettered"), json!([1, 2, 3, 4, 5]))
    );
    assert_eq!(operator.groups().await[0]["id"], detail["failureGroupId"]);
}

#[tokio::test]
async fn retries_back_off_and_then_fail() {
    let app = TestApp::start().await;
    let (worker, owner) = (app.worker("billing").await, app.token(Owner).await);
    owner
        .put(
            "/api/admin/endpoints/billing/retry-policy",
            json!({"maxAttempts": 3, "backoffSeconds": 10, "maxBackoffSeconds": 60}),
        )
        .await
        .ok();
    let first = worker.failure("s", "1", "boom").await;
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
async fn publishing_and_settling_again_change_nothing() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let once = worker.with("idempotency-key", "k");
    let answers = race(10, |_| once.publish("", "1")).await;
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    let delivery = worker.receive().await.unwrap();
    app.agent("other").await.complete(&delivery).await.problem(400, "lease_lost");
    worker.complete(&delivery).await.ok();
    worker.complete(&delivery).await.ok();
    worker.fail(&delivery, "no").await.problem(400, "lease_lost");
    assert_eq!(worker.receive().await, None);
}

#[tokio::test]
async fn commits_wake_the_polls_that_they_give_work() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let polls = race(5, |_| worker.get("/api/agent/receive?waitSeconds=60"));
    let publishing = async {
        until(async || app.store.signals().waiters.count() == 5).await;
        race(5, |_| worker.publish("", "1")).await
    };
    assert_eq!(count(&tokio::join!(polls, publishing).0, 200), 5);
}

#[tokio::test]
async fn a_paused_endpoint_takes_publishes_and_delivers_on_resume() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.token(Contributor).await);
    operator.post("/api/endpoints/billing/pause", json!({})).await.ok();
    worker.publish("s", "1").await;
    assert_eq!(worker.receive().await, None);
    let resuming = async {
        until(async || app.store.signals().waiters.count() == 1).await;
        operator.post("/api/endpoints/billing/resume", json!({})).await.ok()
    };
    tokio::join!(worker.get("/api/agent/receive?waitSeconds=60"), resuming).0.ok();
}

#[tokio::test]
async fn a_head_or_a_poll_that_hung_up_claims_nothing() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let poll = tokio::spawn(worker.request(Method::GET, "/api/agent/receive?waitSeconds=60").send());
    until(async || app.store.signals().waiters.count() == 1).await;
    poll.abort();
    until(async || app.store.signals().waiters.count() == 0).await;
    worker.publish("s", "1").await;
    worker.call(Method::HEAD, "/api/agent/receive?waitSeconds=0").await.is(204);
    assert_eq!(worker.receive().await.unwrap()["attempt"], 1);
}

#[tokio::test]
async fn a_key_cannot_repeat_a_settle_outside_its_scope() {
    let app = TestApp::start().await;
    let (worker, owner) = (app.worker("billing").await, app.token(Owner).await);
    let failed = worker.failure("s", "1", "boom").await;
    owner.act("resubmit", &failed).await.ok();
    let key = owner.post("/api/admin/keys", json!({"endpointId": "billing", "eventTypes": ["other"]})).await.ok();
    let scoped = app.anonymous().bearer(text(&key["secret"]));
    scoped.fail(&failed, "boom").await.problem(403, "event_type_not_allowed");
}

#[tokio::test]
async fn a_key_acts_only_as_its_own_endpoint_and_within_its_scope() {
    let app = TestApp::start().await;
    let (worker, owner) = (app.worker("billing").await, app.token(Owner).await);
    worker.with("x-agent-id", "mail").get("/api/agent/catalog").await.problem(403, "wrong_agent");
    app.anonymous()
        .with("x-nimbus-agent-key", worker.secret())
        .with("x-agent-id", "billing")
        .get("/api/agent/catalog")
        .await
        .ok();

    let key = owner.post("/api/admin/keys", json!({"endpointId": "billing", "eventTypes": ["x", "y"]})).await.ok();
    let scoped = app.anonymous().bearer(text(&key["secret"]));
    worker.publish("s", "1").await;
    assert_eq!(scoped.receive().await, None);
    scoped
        .post("/api/agent/publish", json!({"eventTypeId": TYPE, "payload": "1"}))
        .await
        .problem(403, "event_type_not_allowed");
    scoped.get(&format!("/api/agent/receive?eventTypeId={TYPE}")).await.problem(403, "event_type_not_allowed");
}

#[tokio::test]
async fn a_full_backlog_refuses_new_events_until_some_are_resolved() {
    let app = TestApp::with(&[("Messages__MaxBacklog", "2")]).await;
    let worker = app.worker("billing").await;
    let first = worker.with("idempotency-key", "k").publish("s", "1").await;
    worker.publish("s", "2").await;
    let refused = worker.post("/api/agent/publish", json!({"eventTypeId": TYPE, "payload": "3"})).await;
    assert_eq!(refused.problem(503, "backlog_full").header("retry-after"), "2");
    assert_eq!(worker.with("idempotency-key", "k").publish("s", "1").await, first);
    worker.drain().await;
    worker.publish("s", "3").await;
}

#[tokio::test]
async fn retention_deletes_resolved_and_unrouted_messages_and_no_others() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.token(Reader).await);
    worker.publish("done", r#""gone""#).await;
    worker.drain().await;
    worker.failure("stuck", "2", "boom").await;
    worker.post("/api/agent/event-types", json!({"eventTypeId": "lonely", "jsonSchema": {}})).await.ok();
    worker.post("/api/agent/publish", json!({"eventTypeId": "lonely", "payload": {}})).await.ok();
    for (days, left) in [(29, json!(["unrouted", "failed", "completed"])), (2, json!(["failed"]))] {
        app.advance(days * 86_400).await;
        weir::recovery::retention::expire(&app).await.unwrap();
        assert_eq!(column(&operator.search(json!({})).await, "status"), left);
    }
    assert_eq!(operator.search(json!({"text": "gone"})).await, json!([]));
    assert_eq!(operator.get("/api/overview").await.ok()["counts"]["completed"], 0);
}

#[tokio::test]
async fn a_trace_context_travels_from_publish_to_receive() {
    let app = TestApp::start().await;
    let (worker, trace) = (app.worker("billing").await, "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01");
    for (sent, received) in [(trace, json!(trace)), ("00-nonsense", Value::Null)] {
        worker.with("traceparent", sent).publish("", "1").await;
        assert_eq!(worker.receive().await.unwrap()["traceparent"], received);
    }
}
