use weir::classify::{Case, offline};

use crate::harness::*;

fn path(message: &Value) -> String {
    format!("/api/integration-intelligence/failures/{}/classification", ids(message))
}

#[tokio::test]
async fn each_kind_of_failure_gets_its_guidance_and_stays_as_it_was() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.token(Contributor).await);
    let cases = [
        ("connect ECONNREFUSED 192.0.2.1:5432", "transient_dependency", "RetryMayHelp"),
        ("401 Client Error: Unauthorized", "authentication_configuration", "ChangeLikelyRequired"),
        ("json: cannot unmarshal string into Go struct field Order.total", "contract_schema", "ChangeLikelyRequired"),
        ("Insufficient funds on account 7", "business_rule", "ChangeLikelyRequired"),
        ("Customer 4711 not found", "missing_reference_data", "ChangeLikelyRequired"),
        (
            "java.lang.NullPointerException\n\tat java.net.Timeout.read(Timeout.java:1)",
            "application_defect",
            "ChangeLikelyRequired",
        ),
        ("MessageLockLostException: the lock supplied is invalid", "messaging_platform", "RetryMayHelp"),
        ("it went wrong", "unknown", "Uncertain"),
    ];
    for (error, category, guidance) in cases {
        let failed = worker.failure("", "1", error).await;
        let advice = operator.post(&path(&failed), json!({})).await.ok();
        assert_eq!((text(&advice["category"]), text(&advice["guidance"])), (category, guidance), "{error}");
        assert_eq!(ids(&operator.detail(&failed).await), ids(&failed));
    }
}

#[tokio::test]
async fn a_repeat_is_stored_a_forced_one_is_a_revision_and_history_changes_the_advice() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.token(Contributor).await);
    let mut failed = worker.failure("s", "1", "timed out").await;
    operator.get(&path(&failed)).await.problem(404, "not_classified");
    for (force, revision) in [(false, 1), (false, 1), (true, 2)] {
        assert_eq!(operator.post(&path(&failed), json!({"force": force})).await.ok()["revision"], revision);
    }
    assert_eq!(operator.audits(json!({"auditType": "classify"})).await.as_array().unwrap().len(), 2);
    for _ in 0..3 {
        operator.act("resubmit", &failed).await.ok();
        failed = worker.receive().await.unwrap();
        worker.fail(&failed, "timed out").await.ok();
    }
    operator.post(&path(&failed), json!({})).await.says("3 failed again");
    assert_eq!(operator.groups().await[0]["guidance"], "Investigate");
}

#[tokio::test]
async fn a_chat_model_sees_no_secrets_and_a_bad_reply_stores_nothing() {
    let model = Mock::start().await;
    let app = TestApp::with(&[("Classifier__Url", &model.url), ("Classifier__Model", "small")]).await;
    let error = r#"postgres://app:hunter2@db Password=hunter3; {"api_key": "hunter4"} sent Bearer hunter5xx, refused"#;
    let (failed, operator) =
        (app.worker("billing").await.failure("s", r#""private""#, error).await, app.token(Contributor).await);
    let reply =
        |content: &str| model.reply("/chat/completions", json!({"choices": [{"message": {"content": content}}]}));
    operator.post(&path(&failed), json!({})).await.problem(502, "classifier_failed").says("500");
    for bad in
        ["no idea", r#"{"category": "weather", "confidence": 0.9}"#, r#"{"category": "unknown", "confidence": 7}"#]
    {
        reply(bad);
        operator.post(&path(&failed), json!({})).await.problem(502, "classifier_failed");
    }
    operator.get(&path(&failed)).await.is(404);
    reply("```json\n{\"category\": \"business_rule\", \"confidence\": 0.5}\n```");
    let advice = operator.post(&path(&failed), json!({})).await.ok();
    assert_eq!((text(&advice["provider"]), text(&advice["guidance"])), ("chat:small", "Uncertain"));
    let sent = &model.calls()[0].1;
    assert!(sent.contains("refused") && !sent.contains("hunter") && !sent.contains("private"), "{sent}");
}

#[tokio::test]
async fn a_silent_chat_model_is_a_clear_error() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let app = TestApp::with(&[
        ("Classifier__Url", &url),
        ("Classifier__Model", "small"),
        ("Classifier__TimeoutSeconds", "1"),
    ])
    .await;
    let failed = app.worker("billing").await.failure("s", "1", "boom").await;
    app.token(Contributor)
        .await
        .post(&path(&failed), json!({}))
        .await
        .problem(502, "classifier_failed")
        .says("in time");
}

/// The set is model-labelled, and its author never saw the rules. Do not tune on it.
#[test]
fn the_offline_classifier_holds_up_on_the_held_out_set() {
    let (mut right, mut abstained, mut wrong) = (0, 0, 0);
    for line in include_str!("../data/held-out-failures.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let verdict = offline::classify(&Case {
            error_type: case["errorType"].as_str(),
            error_text: text(&case["errorText"]),
            ..Case::default()
        });
        match verdict.category.as_str() {
            category if category == case["category"] => right += 1,
            "unknown" => abstained += 1,
            _ => wrong += 1,
        }
    }
    println!("held out: {right} right, {abstained} unknown, {wrong} wrong");
    assert!(right >= 120 && wrong <= 16);
}
