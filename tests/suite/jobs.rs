use crate::harness::*;

struct Incident {
    app: TestApp,
    worker: Caller,
    operator: Caller,
    failed: Vec<Value>,
}

impl Incident {
    async fn of(count: usize) -> Self {
        let app = TestApp::start().await;
        let worker = app.worker("billing").await;
        let operator = app.token(Contributor).await;
        let mut failed = Vec::new();
        for n in 0..count {
            failed.push(worker.failure(&n.to_string(), &n.to_string(), "boom").await);
        }
        Self { app, worker, operator, failed }
    }

    async fn request_job(&self, action: &str, terms: Value) -> Answer {
        let path = format!("/api/failure-groups/{}/{action}", text(&self.operator.groups().await[0]["id"]));
        self.operator.post(&path, terms).await
    }

    /// Returns the job's path.
    async fn start(&self, action: &str, terms: Value) -> String {
        let accepted = self.request_job(action, terms).await.is(202).json();
        format!("/api/jobs/{}", text(&accepted["jobId"]))
    }

    async fn assert_progress(&self, job: &str, state: &str, done: usize) {
        let job = self.operator.get(job).await.ok();
        assert_eq!(job["state"], state, "{job}");
        assert_eq!(job["done"], done, "{job}");
    }

    async fn fail_all(&self) {
        while let Some(delivery) = self.worker.receive().await {
            self.worker.fail(&delivery, "boom").await.ok();
        }
    }
}

#[tokio::test]
async fn a_job_needs_a_reason() {
    let incident = Incident::of(1).await;
    for action in ["resubmit", "skip"] {
        incident.request_job(action, json!({"reason": " "})).await.problem(400, "missing_value");
    }
}

#[tokio::test]
async fn a_job_takes_the_set_as_it_stood() {
    let incident = Incident::of(5).await;
    let job = incident.start("resubmit", json!({"reason": "fixed"})).await;
    incident.worker.failure("later", "99", "boom").await;
    incident.operator.act("skip", &incident.failed[2]).await.ok();
    incident.app.advance(0).await;
    incident.assert_progress(&job, "completed", 5).await;
    assert_eq!(incident.worker.drain().await, ["0", "1", "3", "4"]);
    let job = incident.operator.get(&job).await.ok();
    assert_eq!(job["movedOn"], 1);
    assert_eq!(job["succeeded"], 4);
}

#[tokio::test]
async fn a_job_audits_each_message_that_it_acts_on() {
    let incident = Incident::of(5).await;
    incident.start("resubmit", json!({"reason": "fixed"})).await;
    incident.operator.act("skip", &incident.failed[2]).await.ok();
    incident.app.advance(0).await;
    let audits = incident.operator.audits(json!({"auditType": "resubmit"})).await;
    assert_eq!(column(&audits, "comment"), json!(["fixed", "fixed", "fixed", "fixed"]));
}

#[tokio::test]
async fn a_trial_waits_for_its_outcomes_and_goes_on_only_if_they_are_good() {
    let incident = Incident::of(6).await;
    let terms = json!({"reason": "maybe", "trialSize": 2});
    let job = incident.start("resubmit", terms.clone()).await;
    incident.app.advance(100).await;
    incident.assert_progress(&job, "trial", 2).await;
    incident.fail_all().await;
    incident.app.advance(0).await;
    incident.assert_progress(&job, "stopped", 2).await;

    let job = incident.start("resubmit", terms).await;
    incident.app.advance(0).await;
    incident.worker.drain().await;
    incident.app.advance(0).await;
    incident.assert_progress(&job, "completed", 6).await;
}

#[tokio::test]
async fn a_job_keeps_its_rate() {
    let incident = Incident::of(6).await;
    let job = incident.start("skip", json!({"reason": "junk", "ratePerSecond": 0.5})).await;
    for (seconds, done) in [(0, 1), (1, 1), (1, 2), (600, 3)] {
        incident.app.advance(seconds).await;
        incident.assert_progress(&job, "running", done).await;
    }
}

#[tokio::test]
async fn a_job_survives_a_restart() {
    let incident = Incident::of(6).await;
    let job = incident.start("skip", json!({"reason": "junk", "ratePerSecond": 0.5})).await;
    incident.app.advance(0).await;
    incident.app.another().await.advance(2).await;
    incident.assert_progress(&job, "running", 2).await;
}

#[tokio::test]
async fn a_cancelled_job_leaves_the_rest_alone() {
    let incident = Incident::of(6).await;
    let job = incident.start("skip", json!({"reason": "junk", "ratePerSecond": 0.5})).await;
    for seconds in [0, 2, 2, 2] {
        incident.app.advance(seconds).await;
    }
    incident.operator.post(&format!("{job}/cancel"), json!({})).await.ok();
    incident.app.advance(60).await;
    incident.assert_progress(&job, "cancelled", 4).await;
    assert_eq!(incident.operator.groups().await[0]["count"], 2);
}

#[tokio::test]
async fn a_job_stops_by_itself_when_the_failures_recur() {
    let incident = Incident::of(15).await;
    let job = incident.start("resubmit", json!({"reason": "hope", "ratePerSecond": 1})).await;
    for _ in 0..12 {
        incident.app.advance(1).await;
        incident.fail_all().await;
    }
    incident.app.advance(1).await;
    incident.assert_progress(&job, "stopped", 10).await;
}

#[tokio::test]
async fn a_trial_whose_messages_are_skipped_by_hand_tries_others() {
    let incident = Incident::of(6).await;
    let job = incident.start("resubmit", json!({"reason": "maybe", "trialSize": 2})).await;
    incident.app.advance(0).await;
    for pending in incident.operator.search(json!({"status": ["pending"]})).await.as_array().unwrap() {
        incident.operator.act("skip", pending).await.ok();
    }
    incident.app.advance(0).await;
    incident.assert_progress(&job, "trial", 4).await;
    incident.worker.drain().await;
    incident.app.advance(0).await;
    incident.assert_progress(&job, "completed", 6).await;
}

#[tokio::test]
async fn a_job_stops_when_its_starter_is_disabled_or_demoted() {
    for change in [json!({"disabled": true}), json!({"role": "reader"})] {
        let incident = Incident::of(3).await;
        let job = incident.start("skip", json!({"reason": "junk", "ratePerSecond": 1})).await;
        incident.app.advance(0).await;
        let owner = incident.app.token(Owner).await;
        owner.put(&format!("/api/admin/users/{}", incident.app.user(Contributor).await), change).await.ok();
        incident.app.advance(10).await;
        let job = owner.get(&job).await.ok();
        assert_eq!(job["state"], "stopped");
        assert_eq!(job["stopReason"], "starterLostRight");
        assert_eq!(job["done"], 1);
        assert_eq!(column(&owner.audits(json!({"auditType": "cancelJob"})).await, "auditorName"), json!(["Weir"]));
    }
}

#[tokio::test]
async fn a_job_whose_list_takes_several_commits_to_gather_acts_on_each_message_once() {
    let incident = Incident::of(0).await;
    for _ in 0..3 {
        incident.worker.publish_all(vec![("", "1"); 700]).await;
    }
    while let Some(batch) = incident.worker.receive_up_to(100).await.as_array().filter(|batch| !batch.is_empty()) {
        let failures = batch
            .iter()
            .map(|delivery| json!({"coordinates": delivery["coordinates"], "outcome": "fail", "errorText": "boom"}));
        incident.worker.post("/api/agent/settle-batch", json!({"settlements": Vec::from_iter(failures)})).await.ok();
    }
    let job = incident.start("skip", json!({"reason": "junk"})).await;
    let replica = incident.app.another().await;
    tokio::join!(incident.app.advance(0), replica.advance(0));
    let job = incident.operator.get(&job).await.ok();
    assert_eq!(job["state"], "completed");
    assert_eq!(job["done"], 2_100);
    assert_eq!(job["movedOn"], 0);
    assert_eq!(incident.operator.get("/api/overview").await.ok()["counts"]["skipped"], 2_100);
}
