use weir::identity::credentials::TokenTerms;

use crate::harness::*;

#[tokio::test]
async fn a_resubmit_happens_once_and_is_audited() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.token(Contributor).await);
    let failed = worker.failure("s", "1", "boom").await;
    let path = format!("/api/event/resubmit/{}", ids(&failed));
    let answers = race(8, |_| operator.post(&path, json!({"reason": "fixed"}))).await;
    assert_eq!((count(&answers, 200), count(&answers, 409)), (1, 7));

    worker.fail(&worker.receive().await.unwrap(), "again").await.ok();
    operator.act("skip", &failed).await.problem(409, "stale_message");
    assert_eq!(column(&operator.detail(&failed).await["history"], "kind"), json!(["failed", "resubmitted", "failed"]));
    let audits = operator.audits(json!({"eventId": failed["coordinates"]["eventId"]})).await;
    assert_eq!(
        (column(&audits, "comment"), &audits[0]["auditorName"], &audits[0]["client"]),
        (json!(["fixed"]), &json!("contributor@example.com"), &json!("script"))
    );
}

#[tokio::test]
async fn an_edit_is_validated_and_belongs_to_one_message() {
    let app = TestApp::start().await;
    let (billing, mail, operator) =
        (app.worker("billing").await, app.worker("mail").await, app.token(Contributor).await);
    let failed = billing.failure("s", r#"{"sku":"old"}"#, "boom").await;
    let path = format!("/api/event/change/{}", ids(&failed));
    operator.post(&path, json!({"eventContent": "{"})).await.problem(400, "invalid_json");
    operator.post(&path, json!({"eventContent": r#"{"sku": "new"}"#})).await.ok();
    assert_eq!(billing.drain().await, [r#"{"sku": "new"}"#]);
    assert_eq!(mail.drain().await, [r#"{"sku":"old"}"#]);
    let detail = operator.detail(&failed).await;
    assert_eq!(column(&detail["history"], "previousContent"), json!([null, r#"{"sku":"old"}"#, null]));
    assert_eq!(column(&operator.search(json!({"text": "new"})).await, "endpointId"), json!(["billing"]));
}

#[tokio::test]
async fn a_report_carries_its_ticket() {
    let app = TestApp::start().await;
    let (failed, operator) =
        (app.worker("billing").await.failure("s", "1", "boom").await, app.token(Contributor).await);
    let path = format!("/api/event/report/{}", ids(&failed));
    assert_eq!(operator.post(&path, json!({"reported": true, "ticketId": "OPS-7"})).await.ok()["ticketId"], "OPS-7");
    let withdrawn = operator.post(&path, json!({"reported": false})).await.ok();
    assert_eq!(
        (&withdrawn["reported"], &withdrawn["ticketId"], &withdrawn["status"]),
        (&json!(false), &Value::Null, &json!("failed"))
    );
}

#[tokio::test]
async fn denied_attempts_change_nothing_and_are_audited() {
    let app = TestApp::start().await;
    let failed = app.worker("billing").await.failure("s", "1", "boom").await;
    let (reader, read_only) =
        (app.token(Reader).await, app.token_with(Owner, TokenTerms { client: "c".into(), ..Default::default() }).await);
    reader.act("resubmit", &failed).await.problem(403, "role_required");
    read_only.act("skip", &failed).await.problem(403, "read_only_token");
    assert_eq!(reader.detail(&failed).await["status"], "failed");
    let audits = reader.audits(json!({"endpointId": "billing", "eventId": failed["coordinates"]["eventId"]})).await;
    assert_eq!(
        (column(&audits, "auditType"), column(&audits, "accessDenied")),
        (json!(["skip", "resubmit"]), json!([true, true]))
    );
}
