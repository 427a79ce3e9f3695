//! Exporting a configuration, and applying one.

use crate::harness::*;

async fn export(owner: &Caller) -> Value {
    owner.get("/api/admin/export").await.ok()
}

async fn apply(owner: &Caller, query: &str, configuration: &Value) -> Answer {
    owner.post(&format!("/api/admin/apply?{query}"), configuration.clone()).await
}

fn shipping() -> Value {
    let retries = json!({"maxAttempts": 3, "backoffSeconds": 5, "maxBackoffSeconds": 60});
    json!({
        "endpoints": [{"id": "shipping", "subscriptions": ["parcel.*"], "limits": {"maxInFlight": 4}, "retryPolicy": retries}],
        "eventTypes": [{"id": "parcel.sent", "versions": [
            {"version": 1, "retired": true, "jsonSchema": {}},
            {"version": 2, "sessionKeyPath": "$.id", "jsonSchema": {"required": ["id"]}},
        ]}],
    })
}

#[tokio::test]
async fn an_export_makes_the_same_installation_elsewhere() {
    let Team { owner, .. } = Team::start().await;
    apply(&owner, "", &shipping()).await.ok();
    let exported = export(&owner).await;
    let elsewhere = TestApp::start().await;
    let other_owner = elsewhere.token(Owner).await;
    apply(&other_owner, "", &exported).await.ok();
    assert_eq!(export(&other_owner).await, exported);
    assert_eq!(column(&exported["endpoints"], "id"), json!(["billing", "shipping"]));
}

#[tokio::test]
async fn what_is_applied_works_at_once() {
    let Team { worker, owner, .. } = Team::start().await;
    apply(&owner, "", &shipping()).await.ok();
    let published = worker.publish_with(json!({"eventTypeId": "parcel.sent", "payload": {"id": "p1"}})).await.ok();
    assert_eq!([&published["sessionId"], &published["subscribers"]], [&json!("p1"), &json!(1)]);
}

#[tokio::test]
async fn applying_twice_is_one_change_with_one_audit() {
    let Team { owner, .. } = Team::start().await;
    apply(&owner, "", &shipping()).await.ok();
    assert_eq!(apply(&owner, "", &shipping()).await.ok()["changes"], json!([]));
    assert_eq!(owner.audits(json!({"text": "shipping"})).await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_dry_run_shows_what_a_real_one_does_and_changes_nothing() {
    let Team { owner, .. } = Team::start().await;
    let before = export(&owner).await;
    let rehearsed = apply(&owner, "dryRun=true&delete=true", &shipping()).await.ok();
    assert_eq!(export(&owner).await, before);
    assert_eq!(apply(&owner, "delete=true", &shipping()).await.ok()["changes"], rehearsed["changes"]);
}

#[tokio::test]
async fn it_deletes_only_when_asked() {
    let Team { worker, owner, .. } = Team::start().await;
    let kept = apply(&owner, "", &shipping()).await.ok()["kept"].take();
    assert_eq!(kept, json!(["Retire the endpoint billing", "Retire the event type order.placed"]));
    worker.get("/api/agent/catalog").await.ok();
    apply(&owner, "delete=true", &shipping()).await.ok();
    worker.get("/api/agent/catalog").await.is(401);
}

#[tokio::test]
async fn an_older_export_takes_a_mask_off_only_when_asked_to_delete() {
    let team = Team::start().await;
    let older = export(&team.owner).await;
    team.mask(&["$.card"]).await.ok();
    assert_eq!(apply(&team.owner, "", &older).await.ok()["kept"], json!(["Stop masking $.card of order.placed"]));
    assert_eq!(export(&team.owner).await["eventTypes"][0]["sensitivePaths"], json!(["$.card"]));
    apply(&team.owner, "delete=true", &older).await.ok();
    assert_eq!(export(&team.owner).await, older);
}

#[tokio::test]
async fn a_refusal_applies_none_of_it() {
    let Team { worker, owner, .. } = Team::start().await;
    worker.publish("s", "1").await;
    let before = export(&owner).await;
    apply(&owner, "delete=true", &shipping()).await.problem(409, "has_backlog").says("order.placed at billing");
    let mut bad = shipping();
    bad["eventTypes"][0]["versions"][1]["jsonSchema"] = json!({"type": "nonsense"});
    apply(&owner, "", &bad).await.is(400).says("parcel.sent");
    assert_eq!(export(&owner).await, before);
}

#[tokio::test]
async fn it_cannot_change_a_stored_version() {
    let Team { owner, .. } = Team::start().await;
    let mut changed = export(&owner).await;
    changed["eventTypes"][0]["versions"][0]["jsonSchema"] = json!({"type": "object"});
    apply(&owner, "", &changed).await.problem(409, "schema_conflict").says("Add version 2");
}

#[tokio::test]
async fn a_misspelt_field_is_refused() {
    let Team { owner, .. } = Team::start().await;
    apply(&owner, "", &json!({"endpoints": [{"id": "a", "subscription": []}]})).await.is(400).says("subscriptions");
}
