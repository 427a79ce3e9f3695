//! Databases that format 1's release made, with what it answered about them.

use crate::harness::*;

struct Upgraded {
    app: TestApp,
    before: Value,
}

impl Upgraded {
    async fn start() -> Self {
        let app = TestApp::on(Database::of_format_1().await, &[]).await;
        let answers = match app.store.is_shared() {
            true => include_str!("../data/format-1/postgres.json"),
            false => include_str!("../data/format-1/sqlite.json"),
        };
        Self { app, before: serde_json::from_str(answers).unwrap() }
    }

    /// `who` is `owner`, `erp` or `mail`.
    fn caller(&self, who: &str) -> Caller {
        self.app.anonymous().with("authorization", text(&self.before[who]["Authorization"]))
    }

    async fn leader_of(&self, session: &str) -> Value {
        self.caller("owner").search(json!({"sessionId": session, "status": ["failed", "processing"]})).await[0].take()
    }
}

#[tokio::test]
async fn every_message_and_the_catalog_read_as_they_did() {
    let it = Upgraded::start().await;
    for (path, answer) in it.before["answers"].as_object().unwrap() {
        let caller = it.caller(if path.starts_with("/api/agent/") { "erp" } else { "owner" });
        assert_eq!(caller.get(path).await.ok(), *answer, "{path}");
    }
}

#[tokio::test]
async fn the_audits_are_kept() {
    let it = Upgraded::start().await;
    assert_eq!(it.caller("owner").audits(json!({})).await, it.before["audits"]);
}

#[tokio::test]
async fn the_groups_keep_their_ids_and_counts() {
    let it = Upgraded::start().await;
    let groups = it.caller("owner").groups().await;
    let counts = groups.as_array().unwrap().iter().map(|it| (text(&it["id"]), json!([it["count"], it["waiting"]])));
    assert_eq!(Value::from_iter(counts), it.before["groups"]);
}

#[tokio::test]
async fn the_totals_equal_the_rows() {
    let it = Upgraded::start().await;
    assert_totals_equal_rows(&it.caller("owner")).await;
}

#[tokio::test]
async fn a_password_still_signs_in() {
    let it = Upgraded::start().await;
    it.app.anonymous().login(text(&it.before["email"]), text(&it.before["password"])).await.is(303);
}

#[tokio::test]
async fn old_words_find_their_messages_beside_new_ones() {
    let it = Upgraded::start().await;
    it.caller("erp").publish("new", r#"{"order": 7000, "who": "Åse Müller"}"#).await;
    it.app.words.catch_up().await.unwrap();
    assert_eq!(
        column(&it.caller("owner").search(json!({"text": "müller 7000"})).await, "sessionId"),
        json!(["new", "done"])
    );
}

#[tokio::test]
async fn a_repeated_publish_gets_its_first_answer() {
    let it = Upgraded::start().await;
    let again =
        it.caller("erp").with("idempotency-key", "once").post("/api/agent/publish", it.before["once"][0].clone()).await;
    assert_eq!(again.ok(), it.before["once"][1]);
}

#[tokio::test]
async fn a_blocked_session_goes_on_in_order_with_new_messages_last() {
    let it = Upgraded::start().await;
    let (erp, owner) = (it.caller("erp"), it.caller("owner"));
    erp.publish("blocked", r#"{"order": 1}"#).await;
    let mut expected = Vec::new();
    for message in owner.search(json!({"sessionId": "blocked"})).await.as_array().unwrap().iter().rev() {
        expected.push(text(&owner.detail(message).await["eventContent"]).to_owned());
    }
    owner.act("resubmit", &it.leader_of("blocked").await).await.ok();
    assert_eq!((expected.len(), erp.drain().await), (8, expected));
}

#[tokio::test]
async fn a_lease_from_before_runs_out() {
    let it = Upgraded::start().await;
    let lease_end: weir_model::Timestamp = text(&it.leader_of("leased").await["dueAt"]).parse().unwrap();
    it.app.clock.step(lease_end.seconds_since(it.app.now()));
    it.app.advance(2).await;
    assert_eq!(it.caller("erp").receive().await.unwrap()["coordinates"]["sessionId"], "leased");
}

#[tokio::test]
async fn an_unrouted_event_reaches_its_first_subscriber() {
    let it = Upgraded::start().await;
    let delivery = it.caller("erp").get("/api/agent/receive?waitSeconds=0&eventTypeId=nobody.listens").await.ok();
    assert_eq!(delivery["coordinates"]["sessionId"], "unrouted");
}

#[tokio::test]
async fn a_paused_endpoint_stays_so_until_it_is_resumed() {
    let it = Upgraded::start().await;
    assert_eq!(it.caller("mail").receive().await, None);
    it.caller("owner").post("/api/endpoints/mail/resume", json!({})).await.ok();
    assert_eq!(it.caller("mail").drain().await.len(), 4);
}
