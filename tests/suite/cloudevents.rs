use crate::harness::*;

const PATH: &str = "/api/agent/cloudevents";

#[tokio::test]
async fn all_three_modes_publish_once_and_a_batch_is_all_or_nothing() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let event = |id: u8, event_type: &str| json!({"specversion": "1.0", "id": id.to_string(), "source": "/shop", "type": event_type, "subject": "é 1", "data": id});
    let headers = [
        ("specversion", "1.0"),
        ("id", "1"),
        ("source", "/shop"),
        ("type", TYPE),
        ("subject", "ignored"),
        ("partitionkey", "%C3%A9%201"),
    ];
    let binary = headers.iter().fold(worker.clone(), |caller, (name, value)| caller.with(&format!("ce-{name}"), value));
    let first = binary.raw(PATH, "application/json", "1.0").await.ok();
    assert_eq!(first["sessionId"], "é 1");
    assert_eq!(
        worker.raw(PATH, "application/cloudevents+json; charset=utf-8", event(1, TYPE).to_string()).await.ok(),
        first
    );

    let batch = |events: Value| worker.raw(PATH, "application/cloudevents-batch+json", events.to_string());
    batch(json!([event(9, TYPE), event(8, "unknown")])).await.problem(404, "event_type_not_found");
    assert_eq!(batch(json!([event(2, TYPE), event(1, TYPE), event(3, TYPE)])).await.ok()[1], first);
    worker.raw(PATH, "application/json", "1").await.problem(400, "invalid_cloudevent").says("ce-specversion");
    assert_eq!(worker.drain().await, ["1.0", "2", "3"]);
}
