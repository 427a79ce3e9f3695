//! An assistant works through an incident, and a person has the last word.

use crate::harness::*;
use crate::mcp::{assistant, call};

struct Case {
    team: Team,
    assistant: Caller,
    group: Value,
}

impl Case {
    /// One more failure than an assistant may resubmit in a minute.
    async fn start() -> Self {
        let team = Team::of(TestApp::with(&[("Mcp__Enabled", "true")]).await).await;
        for session in 0..6 {
            team.worker.failure(&session.to_string(), "1", "the ledger is locked").await;
        }
        let assistant = assistant(&team.app, Contributor, "helper").await;
        Self { group: team.owner.groups().await[0]["id"].take(), team, assistant }
    }

    async fn call(&self, tool: &str, arguments: Value) -> Value {
        call(&self.assistant, tool, arguments).await.unwrap()
    }

    /// Returns its page's path.
    async fn propose(&self) -> String {
        let proposal = json!({"action": "resubmit", "failureGroupId": self.group, "reasoning": "The ledger is back."});
        text(&self.call("propose_job", proposal).await["link"]).replace(&self.team.app.url, "")
    }
}

#[tokio::test]
async fn a_proposal_changes_nothing() {
    let case = Case::start().await;
    case.propose().await;
    case.team.app.advance(5).await;
    assert_eq!(case.team.owner.groups().await[0]["count"], 6);
}

#[tokio::test]
async fn a_person_starts_a_proposal_in_one_click_and_the_assistant_reads_the_outcome() {
    let case = Case::start().await;
    let browser = case.team.app.signed_in(Owner).await;
    let started =
        browser.get(&case.propose().await).await.says("The ledger is back.").form("/start").send(&browser).await;
    case.team.app.advance(0).await;
    assert_eq!(case.team.worker.drain().await.len(), 6);
    case.team.app.advance(0).await;
    let job =
        case.call("get_job", json!({"jobId": started.is(303).header("location").trim_start_matches("/jobs/")})).await;
    assert_eq!([&job["outcome"], &job["startedBy"]], ["succeeded", "owner@example.com"]);
}

#[tokio::test]
async fn a_started_proposal_leaves_later_failures_alone() {
    let case = Case::start().await;
    let path = case.propose().await;
    case.team.app.advance(1).await;
    case.team.worker.failure("later", "1", "the ledger is locked").await;
    assert_eq!(case.team.owner.post(&format!("/api{path}/start"), json!({})).await.is(202).json()["total"], 6);
}

#[tokio::test]
async fn many_who_start_a_proposal_at_once_start_one_job() {
    let case = Case::start().await;
    let path = format!("/api{}/start", case.propose().await);
    let answers = race(5, |_| case.team.owner.post(&path, json!({}))).await;
    assert_eq!([count(&answers, 202), count(&answers, 409)], [1, 4]);
}

#[tokio::test]
async fn a_dismissed_proposal_cannot_be_started() {
    let case = Case::start().await;
    let path = case.propose().await;
    case.team.owner.post(&format!("/api{path}/dismiss"), json!({})).await.ok();
    case.team.owner.post(&format!("/api{path}/start"), json!({})).await.problem(409, "proposal_decided");
}

#[tokio::test]
async fn a_proposal_expires_after_a_week() {
    let case = Case::start().await;
    let path = case.propose().await;
    case.team.app.advance(7 * 86_400).await;
    case.team.owner.post(&format!("/api{path}/start"), json!({})).await.problem(409, "proposal_expired");
}

#[tokio::test]
async fn a_second_proposal_for_the_same_group_replaces_the_first() {
    let case = Case::start().await;
    case.propose().await;
    let second = case.propose().await;
    let waiting = case.call("list_jobs", json!({})).await["proposals"].take();
    assert_eq!(column(&waiting, "proposalId"), json!([second.trim_start_matches("/proposals/")]));
}

#[tokio::test]
async fn an_assistant_can_propose_neither_an_erasure_nor_a_replay() {
    let case = Case::start().await;
    for action in ["erase", "replay"] {
        let proposal = json!({"action": action, "failureGroupId": case.group, "reasoning": "r"});
        assert!(call(&case.assistant, "propose_job", proposal).await.unwrap_err().starts_with("[InvalidArgument]"));
    }
}

#[tokio::test]
async fn an_assistants_token_cannot_start_its_proposal() {
    let case = Case::start().await;
    case.assistant.post(&format!("/api{}/start", case.propose().await), json!({})).await.is(403);
}

#[tokio::test]
async fn notes_and_proposals_spend_the_limit_on_changes() {
    let case = Case::start().await;
    let note = json!({"failureGroupId": case.group, "text": "Looked."});
    for _ in 0..4 {
        case.call("add_note", note.clone()).await;
    }
    case.propose().await;
    assert!(call(&case.assistant, "add_note", note).await.unwrap_err().starts_with("[RateLimited]"));
}

#[tokio::test]
async fn an_assistants_note_names_its_user_and_its_client() {
    let case = Case::start().await;
    let incident = case.call("add_note", json!({"failureGroupId": case.group, "text": "Looked."})).await;
    let last = incident["timeline"].as_array().unwrap().last().unwrap();
    assert_eq!(last["untrustedText"], "Note by contributor@example.com via helper: Looked.");
}

#[tokio::test]
async fn an_assistant_reads_what_surrounds_a_failure() {
    let case = Case::start().await;
    case.team.worker.publish("0", "2").await;
    case.team.app.watch(0).await;
    let session = case.call("get_session", json!({"sessionId": "0"})).await;
    assert_eq!(column(&session["messages"], "status"), json!(["deferred", "failed"]));
    let blocker = &session["blockedBy"][0];
    let chain = case.call("get_chain", json!({"eventId": blocker["eventId"], "messageId": blocker["messageId"]})).await;
    assert_eq!(column(&chain["links"], "status"), json!(["failed"]));
    assert_eq!(case.call("get_event_type", json!({"eventTypeId": TYPE})).await["untrustedJsonSchema"], "{}");
    assert_eq!(case.call("get_endpoint", json!({"endpointId": "billing"})).await["retryPolicy"]["maxAttempts"], 1);
    assert_eq!(case.call("list_alerts", json!({})).await["alerts"][0]["failureGroupId"], case.group);
    assert_eq!(case.call("list_alerts", json!({"endpointId": "shipping"})).await["total"], 0);
}

#[tokio::test]
async fn each_prompt_names_only_tools_that_exist() {
    let case = Case::start().await;
    let rpc = async |method: &str, params: Value| {
        case.assistant.post("/mcp", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).await.ok()["result"].take()
    };
    let tools = column(&rpc("tools/list", json!({})).await["tools"], "name");
    assert_eq!(column(&rpc("prompts/list", json!({})).await["prompts"], "name"), json!(["triage", "hand_over"]));
    let tool_name = regex::Regex::new(r"\w+_\w+").unwrap();
    for name in ["triage", "hand_over"] {
        let prompt = rpc("prompts/get", json!({"name": name, "arguments": {"endpointId": "billing"}})).await;
        let words = text(&prompt["messages"][0]["content"]["text"]);
        assert!(words.ends_with("Keep to the endpoint \"billing\"."));
        for tool in tool_name.find_iter(words) {
            assert!(tools.as_array().unwrap().contains(&tool.as_str().into()), "{tool:?}");
        }
    }
}

#[tokio::test]
async fn a_merge_into_its_group_ends_a_proposal() {
    let case = Case::start().await;
    case.team.worker.failure("other", "1", "the payment has bounced").await;
    let page = case.propose().await;
    let other = case.team.owner.groups().await[1]["id"].take();
    case.team
        .owner
        .post(&format!("/api/failure-groups/{}/merge", text(&other)), json!({"into": case.group}))
        .await
        .ok();
    case.team.app.signed_in(Owner).await.get(&page).await.says("It no longer holds");
    case.team.owner.post(&format!("/api{page}/start"), json!({})).await.problem(409, "proposal_decided");
}
