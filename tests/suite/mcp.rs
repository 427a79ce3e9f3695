use weir::identity::credentials::TokenTerms;

use crate::harness::*;

const ENABLED: (&str, &str) = ("Mcp__Enabled", "true");

async fn assistant(app: &TestApp, role: Role, client: &str, write: bool) -> Caller {
    let token =
        app.token_with(role, TokenTerms { client: client.into(), write, mcp: true, expires_in_days: None }).await;
    token.with("accept", "application/json, text/event-stream")
}

async fn list(caller: &Caller) -> Answer {
    caller.post("/mcp", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})).await
}

/// The structured result, or the text of a tool error.
async fn call(caller: &Caller, name: &str, arguments: Value) -> Result<Value, String> {
    let request =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}});
    let mut result = caller.post("/mcp", request).await.ok()["result"].take();
    if result["isError"] == true {
        Err(text(&result["content"][0]["text"]).into())
    } else {
        Ok(result["structuredContent"].take())
    }
}

fn about(delivery: &Value) -> Value {
    json!({"eventId": delivery["coordinates"]["eventId"], "messageId": delivery["coordinates"]["messageId"], "reason": "because"})
}

fn prefix(outcome: Result<Value, String>) -> String {
    between(&outcome.unwrap_err(), "[", "]").into()
}

#[tokio::test]
async fn it_is_absent_by_default_and_checks_host_and_origin() {
    let off = TestApp::start().await;
    list(&assistant(&off, Owner, "a", true).await).await.is(404).says("Mcp:Enabled");
    let app = TestApp::with(&[ENABLED, BEHIND_PROXY, ("Server__PublicUrl", "https://weir.example.com")]).await;
    let caller = assistant(&app, Owner, "a", true).await;
    list(&caller.with("host", "example.net")).await.is(403).says("Server:PublicUrl");
    list(&caller.with("origin", "https://example.net")).await.is(403);
    let proxied = caller
        .with("host", "upstream")
        .with("x-forwarded-host", "weir.example.com")
        .with("origin", "https://weir.example.com");
    assert_eq!(list(&proxied).await.ok()["result"]["tools"].as_array().unwrap().len(), 9);
}

#[tokio::test]
async fn an_assistant_acts_within_the_role_and_the_tokens_scope() {
    let app = TestApp::with(&[ENABLED]).await;
    let failed = app.worker("billing").await.failure("s", "1", "boom").await;
    let caller = assistant(&app, Contributor, "helper", true).await;
    let group = call(&caller, "list_failure_groups", json!({})).await.unwrap()["groups"][0].take();
    assert!(text(&group["link"]).starts_with(&app.url) && group["untrustedPattern"] == "boom");
    for denied in [assistant(&app, Reader, "a", true).await, assistant(&app, Owner, "a", false).await] {
        assert_eq!(prefix(call(&denied, "skip_message", about(&failed)).await), "PermissionDenied");
    }
    assert_eq!(prefix(call(&caller, "get_message", json!({"eventId": "x", "messageId": "y"})).await), "NotFound");
    assert_eq!(prefix(call(&caller, "resubmit_message", json!({"eventId": 5})).await), "InvalidArgument");
    assert_eq!(call(&caller, "resubmit_message", about(&failed)).await.unwrap()["status"], "pending");
    assert_eq!(prefix(call(&caller, "resubmit_message", about(&failed)).await), "StaleMessage");
    let audit = call(&caller, "search_audits", json!({"auditType": "resubmit"})).await.unwrap()["audits"][0].take();
    assert_eq!((text(&audit["auditorName"]), text(&audit["client"])), ("contributor@example.com", "helper"));
}

#[tokio::test]
async fn payloads_can_be_neither_read_nor_guessed_until_an_owner_allows_them() {
    let app = TestApp::with(&[ENABLED]).await;
    let failed = app.worker("billing").await.failure("s", r#""private""#, "boom").await;
    let (caller, owner) = (assistant(&app, Reader, "a", false).await, app.token(Owner).await);
    let hits = async |word: &str| {
        call(&caller, "search_messages", json!({"text": word})).await.unwrap()["messages"].as_array().unwrap().len()
    };
    for allowed in [false, true] {
        owner.put("/api/admin/mcp-access", json!({"allowPayloads": allowed})).await.ok();
        assert_eq!(
            call(&caller, "get_message", about(&failed)).await.unwrap().to_string().contains("private"),
            allowed
        );
        assert_eq!((hits("private").await, hits("boom").await), (usize::from(allowed), 1));
    }
}

#[tokio::test]
async fn each_client_gets_5_changes_and_60_requests_a_minute_unless_the_kill_switch_is_on() {
    for (enabled, changes, requests) in [("true", 5, 52), ("false", 8, 60)] {
        let app = TestApp::with(&[ENABLED, ("RateLimiting__Enabled", enabled)]).await;
        let failed = app.worker("billing").await.failure("s", "1", "boom").await;
        for client in ["first", "second"] {
            let caller = assistant(&app, Contributor, client, true).await;
            let refusals: Vec<_> = race(8, |_| call(&caller, "report_message", about(&failed)))
                .await
                .into_iter()
                .filter_map(Result::err)
                .collect();
            assert_eq!(8 - refusals.len(), changes);
            assert!(refusals.iter().all(|refusal| refusal.starts_with("[RateLimited]") && refusal.contains("60 s")));
            assert_eq!(count(&race(60, |_| list(&caller)).await, 200), requests);
        }
    }
}

#[tokio::test]
async fn an_owner_lowers_the_limits_and_switches_access_off_without_a_restart() {
    let app = TestApp::with(&[ENABLED]).await;
    let (caller, owner) = (assistant(&app, Reader, "a", false).await, app.token(Owner).await);
    let set = |body| owner.put("/api/admin/mcp-access", body);
    set(json!({"permitLimit": 61})).await.problem(400, "out_of_range");
    for limit in [3, 2, 3] {
        set(json!({"enabled": true, "permitLimit": limit, "mutationPermitLimit": 1})).await.ok();
        assert_eq!(count(&race(5, |_| list(&caller)).await, 200), limit);
    }
    set(json!({"enabled": false, "permitLimit": 60})).await.ok();
    list(&caller).await.problem(403, "mcp_switched_off");
}

#[tokio::test]
async fn tools_spend_the_budgets_of_their_operations() {
    let one = |budget| (budget, "1");
    let app = TestApp::with(&[
        ENABLED,
        one("RateLimiting__Search__PermitLimit"),
        one("RateLimiting__Intelligence__PermitLimit"),
    ])
    .await;
    let failed = app.worker("billing").await.failure("s", "1", "boom").await;
    let (caller, script) = (assistant(&app, Contributor, "a", true).await, app.token(Contributor).await);
    script.search(json!({})).await;
    script
        .post(&format!("/api/integration-intelligence/failures/{}/classification", ids(&failed)), json!({}))
        .await
        .ok();
    let mut message = about(&failed);
    message.as_object_mut().unwrap().remove("reason");
    for (tool, arguments) in
        [("search_messages", json!({})), ("search_audits", json!({})), ("classify_failure", message)]
    {
        assert_eq!(prefix(call(&caller, tool, arguments).await), "RateLimited", "{tool}");
    }
}
