//! Schemas whose patterns are costly to compile or to run.

use crate::harness::*;

const BACKTRACKING: &str = r"^(?!\s)((?!_)\w+\s?)*$";

async fn define(app: &TestApp, schema: Value) -> Caller {
    let agent = app.agent("shop").await;
    agent.post("/api/agent/event-types", json!({"eventTypeId": TYPE, "jsonSchema": schema})).await.ok();
    agent
}

async fn publish(agent: &Caller, payload: Value) -> Answer {
    agent.post("/api/agent/publish", json!({"eventTypeId": TYPE, "payload": payload.to_string()})).await
}

#[tokio::test]
async fn a_long_counted_repeat_of_unicode_letters_is_checked_exactly() {
    let app = TestApp::start().await;
    let agent = define(&app, json!({"pattern": r"^\p{L}[\p{L}\p{M} .'-]{0,254}$"})).await;
    for fits in ["Åse O'Müller-Ødegård".to_owned(), "é".repeat(255)] {
        publish(&agent, json!(fits)).await.ok();
    }
    for misfit in ["R2D2".to_owned(), " Ann".to_owned(), "Ann\n".to_owned(), "é".repeat(256)] {
        publish(&agent, json!(misfit)).await.problem(400, "schema_violation").says("{0,254}");
    }
}

#[tokio::test]
async fn a_large_pattern_without_anchors_matches_anywhere() {
    let app = TestApp::start().await;
    let agent = define(&app, json!({"pattern": r"\p{Lu}\p{L}{30,200}\d|^none$"})).await;
    publish(&agent, json!(format!("1 A{}7 and more", "é".repeat(40)))).await.ok();
    publish(&agent, json!("none")).await.ok();
    publish(&agent, json!("Short7")).await.problem(400, "schema_violation");
}

#[tokio::test]
async fn a_pattern_that_is_no_regular_expression_is_refused() {
    let app = TestApp::start().await;
    let agent = app.agent("shop").await;
    for pattern in ["(", "a)(b", "[z-a]"] {
        let definition = json!({"eventTypeId": TYPE, "jsonSchema": {"pattern": pattern}});
        agent.post("/api/agent/event-types", definition).await.problem(400, "invalid_schema");
    }
}

#[tokio::test]
async fn a_pattern_that_backtracks_still_passes_plain_strings() {
    let app = TestApp::start().await;
    publish(&define(&app, json!({"items": {"pattern": BACKTRACKING}})).await, json!(["two words", 7])).await.ok();
}

#[tokio::test]
async fn a_check_that_backtracks_without_end_is_given_up_wherever_the_pattern_stands() {
    let endless = "a".repeat(60) + "!";
    let cases = [
        (json!({"items": {"pattern": BACKTRACKING}}), json!(vec![&endless; 500])),
        (json!({"not": {"pattern": BACKTRACKING}}), json!(endless)),
        (json!({"propertyNames": {"pattern": BACKTRACKING}}), json!({&endless: 1})),
        (json!({"patternProperties": {BACKTRACKING: {"type": "string"}}}), json!({&endless: 1})),
    ];
    for (schema, payload) in cases {
        let app = TestApp::start().await;
        publish(&define(&app, schema).await, payload).await.problem(400, "pattern_too_slow").says(TYPE);
    }
}
