//! `weir resubmit`, `skip`, `pause` and `resume`, `--follow`, and the API's guards that a preview relies on.

use weir_access::rights::Agent;
use weir_core::queue::{AttemptOutcome, ErrorReport, Settlement};
use weir_model::MessageRef;

use super::*;

/// Runs jobs and gives each delivery to `handle`, until the command ends.
async fn working(team: &Team, command: JoinHandle<Finished>, handle: impl AsyncFn(&Value)) -> Finished {
    until(async || {
        team.app.advance(1).await;
        while let Some(delivery) = team.worker.receive().await {
            handle(&delivery).await;
        }
        command.is_finished()
    })
    .await;
    command.await.unwrap()
}

fn follow_resubmit(team: &Team, group: &str) -> JoinHandle<Finished> {
    Shell::of(&team.owner).start(&["resubmit", "--group", group, "--reason", "Fixed", "--yes", "--follow", "--json"])
}

/// Waits for the next delivery, and settles it as a bridge does once its broker has confirmed it.
async fn send_back(team: &Team) -> MessageRef {
    until(async || {
        team.app.advance(0).await;
        team.owner.statuses().await == json!(["pending"])
    })
    .await;
    let delivery = team.worker.receive().await.unwrap();
    let at: MessageRef = serde_json::from_value(delivery["coordinates"].clone()).unwrap();
    let outcome = AttemptOutcome::SendBack { result: "Sent to orders".into(), quiet_seconds: 90 };
    team.app.queue.settle(&Agent::in_process(&"billing".into()), Settlement { at: at.clone(), outcome }).await.unwrap();
    at
}

#[tokio::test]
async fn a_message_is_resubmitted_or_skipped_with_its_reason() {
    for (action, status) in [("resubmit", "pending"), ("skip", "skipped")] {
        let team = Team::start().await;
        let failed = team.worker.failure("s", "1", "boom").await;
        let id = text(&failed["coordinates"]["messageId"]);
        let changed = Shell::of(&team.owner).run(&[action, id, "--reason", "Ticket 7", "--json"]).await.json();
        assert_eq!(changed["status"], status);
        assert_eq!(team.owner.audits(json!({"auditType": action})).await[0]["comment"], "Ticket 7");
    }
}

#[tokio::test]
async fn an_earlier_attempts_id_changes_nothing() {
    let team = Team::start().await;
    let first = team.worker.failure("s", "1", "boom").await;
    team.owner.act("resubmit", &first).await.ok();
    team.worker.fail(&team.worker.receive().await.unwrap(), "boom").await.ok();
    Shell::of(&team.owner).run(&["skip", text(&first["coordinates"]["messageId"])]).await.fails("a later attempt");
    assert_eq!(team.owner.statuses().await, json!(["failed"]));
}

#[tokio::test]
async fn an_events_id_acts_only_if_one_of_its_messages_allows_it() {
    let team = Team::start().await;
    team.app.worker("mail").await;
    let failed = team.worker.failure("s", "1", "boom").await;
    let event = text(&failed["coordinates"]["eventId"]);
    let shell = Shell::of(&team.owner);
    shell.run(&["skip", event]).await.fails("several messages").notes(text(&failed["coordinates"]["messageId"]));
    assert_eq!(shell.run(&["resubmit", event, "--json"]).await.json()["endpointId"], "billing");
}

#[tokio::test]
async fn a_groups_id_without_its_option_changes_nothing() {
    let team = Team::start().await;
    let group = failed_group(&team, 1).await;
    Shell::of(&team.owner).run(&["skip", &group, "--yes"]).await.fails(&format!("--group {group}"));
    assert_eq!(team.owner.statuses().await, json!(["failed"]));
}

#[tokio::test]
async fn without_a_terminal_or_yes_a_group_is_previewed_and_left_alone() {
    let team = Team::start().await;
    let group = failed_group(&team, 3).await;
    let refused = Shell::of(&team.owner).run(&["skip", "--group", &group, "--reason", "r", "--json"]).await;
    assert_eq!(refused.fails("Add --yes").notes("Skip 3 messages").notes("cannot be undone").out, "");
    assert_eq!(jobs(&team).await, json!([]));
}

#[tokio::test]
async fn a_dry_run_starts_no_job() {
    let team = Team::start().await;
    let group = failed_group(&team, 3).await;
    let arguments = ["resubmit", "--group", &group, "--reason", "r", "--dry-run", "--yes", "--json"];
    assert_eq!(Shell::of(&team.owner).run(&arguments).await.json()["total"], 3);
    assert_eq!(jobs(&team).await, json!([]));
}

#[tokio::test]
async fn a_job_has_the_forms_defaults_unless_others_are_given() {
    let team = Team::start().await;
    let group = failed_group(&team, 11).await;
    for (options, expected) in [
        (&[][..], json!([100.0, 10, 20])),
        (&["--rate", "2.5", "--no-trial", "--max-in-flight", "3"], json!([2.5, null, 3])),
    ] {
        let arguments = [&["resubmit", "--group", &group, "--reason", "r", "--yes", "--json"], options].concat();
        let job = Shell::of(&team.owner).run(&arguments).await.json();
        assert_eq!(json!([job["ratePerSecond"], job["trialSize"], job["maxInFlight"]]), expected);
    }
}

#[tokio::test]
async fn a_preview_warns_of_a_job_on_the_same_messages() {
    let team = Team::start().await;
    let group = failed_group(&team, 2).await;
    let other = team.owner.post(&format!("/api/failure-groups/{group}/skip"), json!({"reason": "r"})).await.json();
    let preview = Shell::of(&team.owner).run(&["resubmit", "--group", &group, "--reason", "r", "--dry-run"]).await;
    preview.prints(&format!("Job {}", text(&other["jobId"]))).prints("already going to skip");
}

#[tokio::test]
async fn a_groups_job_leaves_out_what_failed_after_its_preview() {
    let team = Team::start().await;
    let path = format!("/api/failure-groups/{}", failed_group(&team, 2).await);
    let preview = team.owner.post(&format!("{path}/preview"), json!({})).await.ok();
    team.app.advance(1).await;
    team.worker.failure("later", "1", "Ledger timed out").await;
    let job = team.owner.post(&format!("{path}/skip"), json!({"reason": "r", "asOf": preview["asOf"]})).await;
    assert_eq!(job.is(202).json()["total"], 2);
}

#[tokio::test]
async fn a_groups_job_is_refused_if_it_is_larger_than_its_preview() {
    let team = Team::start().await;
    let path = format!("/api/failure-groups/{}/resubmit", failed_group(&team, 2).await);
    team.owner.post(&path, json!({"reason": "r", "previewed": 1})).await.problem(409, "changed_meanwhile");
}

#[tokio::test]
async fn following_a_job_that_succeeds_exits_with_0() {
    let team = Team::start().await;
    let command = follow_resubmit(&team, &failed_group(&team, 12).await);
    let job = working(&team, command, async |it| drop(team.worker.complete(it).await)).await.json();
    assert_eq!([&job["outcome"], &job["succeeded"]], [&json!("succeeded"), &json!(12)]);
}

#[tokio::test]
async fn following_a_skip_exits_with_0_once_all_are_skipped() {
    let team = Team::start().await;
    let group = failed_group(&team, 2).await;
    let command = Shell::of(&team.owner).start(&["skip", "--group", &group, "--reason", "r", "--yes", "--follow"]);
    working(&team, command, async |_| ()).await.prints("Succeeded");
    assert_eq!(team.owner.statuses().await, json!(["skipped", "skipped"]));
}

#[tokio::test]
async fn following_an_erasure_that_found_nothing_says_so() {
    let team = Team::start().await;
    let request = json!({"action": "erase", "filter": {"text": "nobody"}, "reason": "r"});
    let job = team.owner.post("/api/jobs", request).await.json();
    let command = Shell::of(&team.owner).start(&["jobs", text(&job["jobId"]), "--follow"]);
    working(&team, command, async |_| ()).await.fails("did not succeed: nothing matched.");
}

#[tokio::test]
async fn following_a_job_of_which_one_message_fails_again_exits_with_1() {
    let team = Team::start().await;
    let command = follow_resubmit(&team, &failed_group(&team, 3).await);
    let handle = async |delivery: &Value| match delivery["coordinates"]["sessionId"] == "s2" {
        true => drop(team.worker.fail(delivery, "Ledger timed out").await),
        false => drop(team.worker.complete(delivery).await),
    };
    let finished = working(&team, command, handle).await;
    finished.fails("did not succeed: 2 completed, 1 failed again");
    assert_eq!(serde_json::from_str::<Value>(&finished.out).unwrap()["outcome"], "partlyFailed");
}

#[tokio::test]
async fn following_a_job_that_stops_at_its_trial_exits_with_1() {
    let team = Team::start().await;
    let command = follow_resubmit(&team, &failed_group(&team, 12).await);
    let finished = working(&team, command, async |it| drop(team.worker.fail(it, "Ledger timed out").await)).await;
    finished.fails("stopped by itself: 10 failed again, 2 not reached");
}

#[tokio::test]
async fn following_a_cancelled_job_exits_with_1_though_all_that_it_sent_completed() {
    let team = Team::start().await;
    let path = format!("/api/failure-groups/{}/resubmit", failed_group(&team, 3).await);
    let job = team.owner.post(&path, json!({"reason": "r", "maxInFlight": 1})).await.json();
    team.app.advance(0).await;
    let shell = Shell::of(&team.owner);
    shell.run(&["jobs", text(&job["jobId"]), "--cancel"]).await.prints("Cancelled");
    team.worker.drain().await;
    shell.run(&["jobs", text(&job["jobId"]), "--follow"]).await.fails("cancelled: 1 completed, 2 not reached");
}

#[tokio::test]
async fn following_goes_on_while_a_proxy_cannot_reach_the_server() {
    let (team, mock) = (Team::start().await, Mock::start().await);
    failed_group(&team, 1).await;
    let job = team.run_job(json!({"action": "skip", "filter": {}})).await;
    let (id, seen) = (text(&job["jobId"]).to_owned(), mock.clone());
    mock.behave(&format!("/api/jobs/{id}"), move |_| match seen.calls().len() {
        2 | 3 => Err(axum::http::StatusCode::BAD_GATEWAY),
        _ => Ok(job.to_string()),
    });
    Shell::new(&mock.url, "t").run(&["jobs", &id, "--follow"]).await.prints("Succeeded").notes("Still trying");
}

#[tokio::test]
async fn following_a_message_exits_with_its_outcome() {
    for (outcome, code) in [("complete", 0), ("fail", 1)] {
        let team = Team::start().await;
        let failed = team.worker.failure("s", "1", "boom").await;
        let command = Shell::of(&team.owner).start(&["resubmit", &ids(&failed), "--follow"]);
        let ending = json!({"outcome": outcome, "errorText": (code == 1).then_some("boom")});
        let finished = working(&team, command, async |it| drop(team.worker.settle(it, ending.clone()).await)).await;
        assert_eq!(finished.code, Some(code), "{finished:?}");
    }
}

/// Starts following the resubmit of a bridge's one failed message, by itself or as a group, and sends it back.
async fn follow_at_a_bridge(as_group: bool) -> (Team, JoinHandle<Finished>, MessageRef) {
    let team = Team::start().await;
    let group = failed_group(&team, 1).await;
    let message = ids(&team.owner.search(json!({})).await[0]);
    let command = match as_group {
        true => follow_resubmit(&team, &group),
        false => Shell::of(&team.owner).start(&["resubmit", &message, "--follow", "--json"]),
    };
    let at = send_back(&team).await;
    let bridging = team.app.store.write(|tx| async move {
        tx.lock_endpoint(&"billing".into()).await?;
        tx.give_endpoint_to_bridge(&"billing".into(), "shop", 90).await
    });
    bridging.await.unwrap();
    (team, command, at)
}

#[tokio::test]
async fn following_at_a_bridge_exits_with_0_after_the_quiet_time() {
    for (as_group, field, expected) in [(true, "outcome", json!("sentBack")), (false, "dueAt", Value::Null)] {
        let (team, command, _) = follow_at_a_bridge(as_group).await;
        team.app.advance(90).await;
        team.app.queue.end_quiet_times(|_| Some(team.app.now())).await.unwrap();
        assert_eq!(command.await.unwrap().json()[field], expected);
    }
}

#[tokio::test]
async fn following_at_a_bridge_exits_with_1_if_a_message_returns() {
    for as_group in [true, false] {
        let (team, command, at) = follow_at_a_bridge(as_group).await;
        team.app.advance(89).await;
        let error = ErrorReport { error_text: "Ledger timed out".into(), ..ErrorReport::default() };
        assert!(team.app.queue.record_sent_back_failure("shop", &at, &error).await.unwrap());
        command.await.unwrap().fails("failed again");
    }
}

#[tokio::test]
async fn an_endpoint_is_paused_and_resumed() {
    let team = Team::start().await;
    team.worker.publish("s", "1").await;
    let shell = Shell::of(&team.owner);
    let paused = shell.run(&["pause", "Billing ", "--reason", "Ledger upgrade", "--json"]).await.json();
    assert_eq!(paused["pauseReason"], "Ledger upgrade");
    assert!(team.worker.receive().await.is_none());
    shell.run(&["resume", "billing"]).await.prints(&format!("Resumed billing at {}", team.app.url));
    assert!(team.worker.receive().await.is_some());
}

#[tokio::test]
async fn an_open_breaker_is_probed_and_closed() {
    let team = Team::start().await;
    team.owner.put("/api/admin/endpoints/billing/breaker", json!({"failures": 2})).await.ok();
    for session in ["a", "b"] {
        team.worker.failure(session, "1", "Timed out").await;
    }
    team.worker.publish_all(vec![("", "1"); 5]).await;
    let mut delivered = Vec::new();
    for action in ["probe", "close"] {
        Shell::of(&team.owner).run(&["breaker", action, "billing"]).await.prints("The breaker of billing");
        delivered.push(team.worker.receive_up_to(10).await.as_array().unwrap().len());
    }
    assert_eq!(delivered, [1, 4]);
}

#[tokio::test]
async fn a_group_is_shown_with_its_automatic_resubmits() {
    let team = Team::start().await;
    team.worker.failure("s", "1", "Timed out").await;
    let id = team.owner.groups().await[0]["id"].take();
    team.owner
        .put(&format!("/api/failure-groups/{}/auto-resubmit", text(&id)), json!({"afterSeconds": 60, "maxTimes": 2}))
        .await
        .ok();
    Shell::of(&team.owner).run(&["show", text(&id)]).await.prints("The next job starts by");
}
