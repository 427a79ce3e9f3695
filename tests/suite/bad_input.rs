use crate::harness::*;

const JSON: &str = "application/json";
const PUBLISH: &str = "/api/agent/publish";

#[tokio::test]
async fn bad_publishes_name_their_cause_and_store_nothing() {
    let app = TestApp::start().await;
    let agent = app.worker("billing").await;
    let schema = json!({"properties": {"total": {"type": "number"}}, "required": ["id"]});
    agent.post("/api/agent/event-types", json!({"eventTypeId": "strict", "jsonSchema": schema})).await.ok();
    let event = |event_type: &str, payload: &str| json!({"eventTypeId": event_type, "payload": payload}).to_string();
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    let cases = [
        (JSON, "{\"eventTypeId\":".to_owned(), 400, "invalid_json", "line 1"),
        (JSON, "[]".into(), 400, "invalid_request", "object"),
        (JSON, r#"{"eventTypeId": 5, "payload": "1"}"#.into(), 400, "invalid_request", "eventTypeId"),
        (JSON, r#"{"eventTypeId": "strict"}"#.into(), 400, "invalid_request", "payload"),
        ("text/plain", event(TYPE, "1"), 415, "unsupported_media_type", JSON),
        (JSON, event(TYPE, "{oops"), 400, "invalid_json", "payload"),
        (JSON, event(TYPE, &nested(65)), 400, "nested_too_deep", "64"),
        (JSON, format!(r#"{{"eventTypeId": "{TYPE}", "payload": {}}}"#, nested(100_000)), 400, "nested_too_deep", "64"),
        (JSON, event(TYPE, &format!("\"{}\"", "x".repeat((1 << 20) - 1))), 413, "payload_too_large", "1 MiB"),
        (JSON, " ".repeat((4 << 20) + 1), 413, "body_too_large", "4096 KiB"),
        (JSON, event("strict", r#"{"total": "ten"}"#), 400, "schema_violation", "/total"),
        (JSON, event("unheard.of", "1"), 404, "event_type_not_found", "unheard.of"),
    ];
    for (content_type, body, status, code, names) in cases {
        agent.raw(PUBLISH, content_type, body).await.problem(status, code).says(names);
    }
    assert_eq!(app.token(Reader).await.search(json!({})).await, json!([]));
    agent.publish("s", &nested(64)).await;
    agent.publish("s", &format!("\"{}\"", "x".repeat((1 << 20) - 2))).await;
    agent.raw(PUBLISH, "Application/JSON; charset=utf-8", format!("\u{feff}{}", event(TYPE, "1"))).await.ok();
}

#[tokio::test]
async fn a_bad_schema_is_refused_and_fetches_nothing() {
    let (app, outside) = (TestApp::start().await, Mock::start().await);
    let agent = app.agent("shop").await;
    let local = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&local, "{}").unwrap();
    let file = format!("file://{}", local.path().display());
    for schema in [
        json!("{"),
        json!({"type": "nonsense"}),
        json!({"$ref": outside.url}),
        json!({"$ref": file}),
        json!({"$schema": outside.url}),
    ] {
        agent
            .post("/api/agent/event-types", json!({"eventTypeId": "t", "jsonSchema": schema}))
            .await
            .problem(400, "invalid_schema");
    }
    let bad_path = json!({"eventTypeId": "t", "jsonSchema": {}, "sessionKeyPath": "order["});
    agent.post("/api/agent/event-types", bad_path).await.problem(400, "invalid_session_key_path");
    assert!(outside.calls().is_empty());
    assert_eq!(agent.get("/api/agent/catalog").await.ok()["eventTypes"], json!([]));

    agent
        .post("/api/agent/event-types", json!({"eventTypeId": TYPE, "jsonSchema": {"allOf": [{"$ref": "#"}]}}))
        .await
        .ok();
    agent.publish("a schema that refers to itself", "1").await;
}

#[tokio::test]
async fn bad_polls_settles_and_searches_are_refused() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.token(Reader).await);
    worker.get("/api/agent/receive?waitSeconds=soon").await.problem(400, "invalid_parameter").says("waitSeconds");
    worker.get("/api/agent/receive?leaseSeconds=0").await.problem(400, "out_of_range");
    worker.get("/api/agent/receive?waitSeconds=-5").await.is(204);
    worker.get(PUBLISH).await.problem(405, "method_not_allowed");
    worker.get("/api/nothing").await.problem(404, "not_found");
    worker.publish("s", "1").await;
    let delivery = worker.receive().await.unwrap();
    worker.fail(&delivery, " ").await.problem(400, "missing_value").says("errorText");
    worker.fail(&delivery, &format!("{}the cause", "é\0".repeat(100_000))).await.ok();
    let kept = operator.detail(&delivery).await["errorContent"]["errorText"].take();
    assert!(text(&kept).len() < 32 * 1024 && text(&kept).ends_with("the cause"));

    let search = |body| operator.post("/api/messages/search", body);
    search(json!({"continuationToken": "made.up"})).await.problem(400, "invalid_continuation_token");
    search(json!({"filter": {"status": ["broken"]}})).await.problem(400, "invalid_request").says("deadLettered");
    search(json!({"filter": {"endpoint": "billing"}})).await.problem(400, "invalid_request").says("endpointId");
    operator.raw("/api/messages/search", JSON, " ".repeat(64 * 1024 + 1)).await.problem(413, "body_too_large");
}
