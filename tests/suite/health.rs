//! Why an endpoint needs attention.

use weir::accounts::TokenTerms;

use crate::harness::*;

struct Ward {
    app: TestApp,
    worker: Caller,
    owner: Caller,
}

impl Ward {
    async fn open() -> Self {
        Self::with(&[("Mcp__Enabled", "true")]).await
    }

    async fn with(settings: &[(&str, &str)]) -> Self {
        let app = TestApp::with(settings).await;
        Self { worker: app.worker("billing").await, owner: app.token(Owner).await, app }
    }

    async fn endpoint(&self) -> Value {
        self.owner.get("/api/overview").await.ok()["endpoints"][0].take()
    }

    async fn conditions(&self) -> Value {
        self.endpoint().await["conditions"].take()
    }

    async fn kinds(&self) -> Value {
        column(&self.conditions().await, "kind")
    }

    /// A poll is noted after its answer.
    async fn await_poll(&self) {
        until(async || self.endpoint().await["lastPollAt"] == json!(self.app.now())).await;
    }

    async fn retry_often(&self) {
        let policy = json!({"maxAttempts": 100, "backoffSeconds": 1, "maxBackoffSeconds": 1});
        self.owner.put("/api/admin/endpoints/billing/retry-policy", policy).await.ok();
    }
}

#[tokio::test]
async fn an_endpoint_that_completes_its_work_has_no_condition() {
    let ward = Ward::open().await;
    ward.worker.publish("a", "1").await;
    ward.worker.drain().await;
    ward.app.advance(3_600).await;
    assert_eq!(ward.conditions().await, json!([]));
}

#[tokio::test]
async fn an_endpoint_that_works_on_a_backlog_of_a_quarter_of_an_hour_is_not_called_healthy() {
    let ward = Ward::open().await;
    ward.worker.publish_all([("a", "1"), ("b", "1")]).await;
    ward.app.advance(900).await;
    ward.worker.settle(&ward.worker.receive().await.unwrap(), json!({"outcome": "complete"})).await.ok();
    ward.await_poll().await;
    let page = ward.app.signed_in(Reader).await.get("/endpoints").await.text;
    assert!(page.contains(">Behind<") && !page.contains(">Healthy<"), "{page}");
}

#[tokio::test]
async fn failures_that_share_no_cause_are_told_as_such() {
    let ward = Ward::open().await;
    ward.worker.failure("a", "1", "a rare fault").await;
    ward.worker.failure("b", "1", "the ledger is down").await;
    assert_eq!(ward.conditions().await[0]["detail"], "2 messages failed, for several causes.");
}

#[tokio::test]
async fn failed_messages_are_told_with_their_weightiest_cause() {
    let ward = Ward::open().await;
    ward.worker.failure("a", "1", "a rare fault").await;
    ward.worker.failure("b", "1", "the ledger is down").await;
    ward.worker.publish("b", "2").await;
    let conditions = ward.conditions().await;
    assert_eq!(column(&conditions, "kind"), json!(["failed"]));
    assert_eq!(conditions[0]["cause"], "the ledger is down");
    assert_eq!(conditions[0]["link"], format!("/failures/{}", text(&ward.owner.groups().await[0]["id"])));
}

#[tokio::test]
async fn attempts_that_retries_hide_are_told_until_they_succeed() {
    let ward = Ward::open().await;
    ward.retry_often().await;
    for session in ["a", "b", "c"] {
        ward.worker.failure(session, "1", "the ledger is down").await;
    }
    let conditions = ward.conditions().await;
    assert_eq!(column(&conditions, "kind"), json!(["failingAttempts"]));
    assert!(text(&conditions[0]["detail"]).starts_with("3 of 3 attempts failed"));
    ward.app.advance(1).await;
    ward.worker.drain().await;
    assert_eq!(ward.kinds().await, json!([]));
}

#[tokio::test]
async fn a_single_retry_is_no_condition() {
    let ward = Ward::open().await;
    ward.retry_often().await;
    ward.worker.failure("a", "1", "a hiccup").await;
    assert_eq!(ward.kinds().await, json!([]));
}

#[tokio::test]
async fn a_message_whose_leases_keep_running_out_is_told() {
    let ward = Ward::open().await;
    ward.worker.publish("a", "1").await;
    for _ in 0..3 {
        ward.worker.receive().await.unwrap();
        ward.app.advance(301).await;
    }
    assert_eq!(ward.kinds().await[0], "failingAttempts");
}

#[tokio::test]
async fn work_that_nobody_has_polled_for_lately_is_told() {
    let ward = Ward::open().await;
    ward.worker.receive().await;
    ward.await_poll().await;
    ward.worker.publish("a", "1").await;
    assert_eq!(ward.kinds().await, json!([]));
    ward.app.advance(90).await;
    assert_eq!(ward.kinds().await, json!(["noAgent"]));
}

#[tokio::test]
async fn a_type_that_its_agents_pass_over_is_named() {
    let ward = Ward::open().await;
    ward.worker.publish("a", "1").await;
    ward.worker.get("/api/agent/receive?waitSeconds=0&eventTypeId=other").await.is(204);
    ward.await_poll().await;
    let conditions = ward.conditions().await;
    assert_eq!(column(&conditions, "kind"), json!(["noAgentForType"]));
    assert!(text(&conditions[0]["detail"]).contains(TYPE));
}

#[tokio::test]
async fn a_hung_agent_shows_as_a_stalled_backlog_and_then_as_a_long_lease() {
    let ward = Ward::open().await;
    ward.worker.publish_all([("a", "1"), ("b", "2")]).await;
    ward.worker.get("/api/agent/receive?waitSeconds=0&leaseSeconds=3600").await.ok();
    ward.app.advance(299).await;
    assert_eq!(ward.kinds().await, json!([]));
    ward.app.advance(1).await;
    assert_eq!(ward.kinds().await, json!(["stalled"]));
    ward.app.advance(300).await;
    assert_eq!(ward.kinds().await, json!(["stalled", "longLease"]));
}

#[tokio::test]
async fn refused_polls_are_told_for_a_minute() {
    let one_place = [("RateLimiting__AgentReceive__PermitLimit", "1"), ("RateLimiting__AgentReceive__QueueLimit", "0")];
    let ward = Ward::with(&one_place).await;
    let holder = ward.worker.clone();
    let holding = tokio::spawn(async move { holder.get("/api/agent/receive?waitSeconds=60").await });
    until(async || ward.app.limits.receive.running() == 1).await;
    ward.worker.get("/api/agent/receive?waitSeconds=0").await.is(429);
    until(async || ward.kinds().await == json!(["pollsRefused"])).await;
    ward.app.advance(60).await;
    assert_eq!(ward.kinds().await, json!([]));
    holding.abort();
}

#[tokio::test]
async fn a_pause_says_by_whom_and_why_beside_other_conditions() {
    let ward = Ward::open().await;
    ward.worker.failure("a", "1", "boom").await;
    ward.owner.post("/api/endpoints/billing/pause", json!({"reason": "ledger upgrade"})).await.ok();
    let conditions = ward.conditions().await;
    assert_eq!(column(&conditions, "kind"), json!(["failed", "paused"]));
    let detail = text(&conditions[1]["detail"]);
    assert!(detail.contains("by owner@example.com") && detail.contains("ledger upgrade"), "{detail}");
}

#[tokio::test]
async fn pausing_takes_any_body() {
    let ward = Ward::open().await;
    assert_eq!(ward.owner.raw("/api/endpoints/billing/pause", "text/plain", "now").await.ok()["paused"], true);
}

#[tokio::test]
async fn the_page_the_metrics_and_mcp_tell_the_apis_conditions() {
    let ward = Ward::open().await;
    ward.worker.publish("a", "1").await;
    let detail = ward.conditions().await[0]["detail"].take();
    ward.app.signed_in(Reader).await.get("/").await.says(text(&detail));
    ward.owner.get("/metrics").await.says("weir_endpoint_condition{endpoint=\"billing\",kind=\"noAgent\"} 1");
    let assistant =
        ward.app.token_with(Reader, TokenTerms { client: "c".into(), mcp: true, ..Default::default() }).await;
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "get_overview"}});
    assistant.with("accept", "application/json, text/event-stream").post("/mcp", call).await.says(text(&detail));
}

#[tokio::test]
async fn an_endpoints_page_lists_its_own_groups_alone() {
    let ward = Ward::open().await;
    let other = ward.app.worker("mail").await;
    ward.worker.failure("a", "1", "the ledger is down").await;
    other.fail(&other.receive().await.unwrap(), "the relay is down").await.ok();
    let page = ward.app.signed_in(Reader).await.get("/endpoints/billing").await;
    assert!(!page.says("Failure groups").says("the ledger is down").text.contains("the relay"));
}
