//! Errors and schemas as other programs really send them.

use crate::harness::*;

/// Settles a new message with these fields, which need not be valid JSON or UTF-8. Returns its stored error.
async fn stored_error(route: &str, fields: &[u8]) -> Value {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    worker.publish("a", "1").await;
    let delivery = worker.receive().await.unwrap();
    let start = format!(r#"{{"coordinates": {}, "outcome": "fail", "#, delivery["coordinates"]);
    let mut body = [start.as_bytes(), fields, b"}"].concat();
    if route == "settle-batch" {
        body = [br#"{"settlements": ["#, &body[..], b"]}"].concat();
    }
    worker.raw(&format!("/api/agent/{route}"), "application/json", body).await.ok();
    app.token(Reader).await.detail(&delivery).await["errorContent"].take()
}

#[tokio::test]
async fn an_error_that_is_not_valid_unicode_is_kept_with_replacement_characters() {
    for route in ["settle", "settle-batch"] {
        for fields in
            [&br#""errorText": "caf\ud83d!""#[..], br#""errorText": "caf\ude00!""#, b"\"errorText\": \"caf\xe9!\""]
        {
            let error = stored_error(route, fields).await;
            assert_eq!(text(&error["errorText"]).replace('\u{fffd}', ""), "caf!", "{route}");
        }
    }
}

#[tokio::test]
async fn a_whole_escaped_emoji_in_an_error_stays_whole() {
    assert_eq!(stored_error("settle", br#""errorText": "\ud83d\ude00""#).await["errorText"], "😀");
}

#[tokio::test]
async fn a_type_alone_is_error_enough() {
    let error = stored_error("settle", br#""errorText": "", "errorType": "TimeoutError""#).await;
    assert_eq!(error, json!({"errorText": "", "errorType": "TimeoutError"}));
}

async fn define(agent: &Caller, schema: Value) -> Answer {
    agent.post("/api/agent/event-types", json!({"eventTypeId": "t", "jsonSchema": schema})).await
}

#[tokio::test]
async fn a_schema_may_have_most_of_a_mebibyte() {
    let app = TestApp::start().await;
    let agent = app.agent("shop").await;
    let property = |n| (format!("field{n}"), json!({"type": "integer", "description": "x".repeat(150)}));
    define(&agent, json!({"properties": Value::from_iter((0..4_500).map(property))})).await.ok();
    let publish = json!({"eventTypeId": "t", "payload": {"field4000": "text"}});
    agent.post("/api/agent/publish", publish).await.problem(400, "schema_violation");
}

#[tokio::test]
async fn a_schema_of_an_older_draft_is_told_so() {
    let app = TestApp::start().await;
    let agent = app.agent("shop").await;
    let cases = [
        (json!({"minimum": 0, "exclusiveMinimum": true}), "older draft 4"),
        (json!({"items": [{"type": "string"}]}), "older draft 7"),
        (json!({"$schema": "http://json-schema.org/draft-03/schema#", "required": true}), "too old"),
    ];
    for (schema, advice) in cases {
        define(&agent, schema).await.problem(400, "invalid_schema").says(advice);
    }
}

#[tokio::test]
async fn formats_refuse_nothing_under_any_draft() {
    let app = TestApp::start().await;
    let agent = app.agent("shop").await;
    define(&agent, json!({"$schema": "http://json-schema.org/draft-04/schema#", "items": {"format": "date-time"}}))
        .await
        .ok();
    agent.post("/api/agent/publish", json!({"eventTypeId": "t", "payload": ["2026-01-31T23:59:00"]})).await.ok();
}

#[tokio::test]
async fn another_session_key_path_is_a_conflict_and_none_is_not() {
    let app = TestApp::start().await;
    let agent = app.agent("shop").await;
    for (path, status) in [(json!("$.a"), 200), (json!("$.a"), 200), (json!("$.b"), 409), (json!(null), 200)] {
        let definition = json!({"eventTypeId": "t", "jsonSchema": "{}", "sessionKeyPath": path});
        agent.post("/api/agent/event-types", definition).await.is(status);
    }
}
