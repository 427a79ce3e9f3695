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
        let (worker, operator, mut failed) = (app.worker("billing").await, app.token(Contributor).await, Vec::new());
        for n in 0..count {
            failed.push(worker.failure(&n.to_string(), &n.to_string(), "boom").await);
        }
        Self { app, worker, operator, failed }
    }

    /// Returns the job's path.
    async fn start(&self, action: &str, terms: Value) -> String {
        let path = format!("/api/failure-groups/{}/{action}", text(&self.operator.groups().await[0]["id"]));
        self.operator.post(&path, json!({"reason": " "})).await.problem(400, "missing_value");
        format!("/api/jobs/{}", text(&self.operator.post(&path, terms).await.is(202).json()["jobId"]))
    }

    async fn after(&self, seconds: u64, job: &str) -> Value {
        self.app.advance(seconds).await;
        let job = self.operator.get(job).await.ok();
        json!([job["state"], job["done"]])
    }

    async fn fail_all(&self) {
        while let Some(delivery) = self.worker.receive().await {
            self.worker.fail(&delivery, "boom").await.ok();
        }
    }
}

#[tokio::test]
async fn a_job_takes_the_set_as_it_stood_and_audits_each_message() {
    let it = Incident::of(5).await;
    let job = it.start("resubmit", json!({"reason": "fixed"})).await;
    it.worker.failure("later", "99", "boom").await;
    it.operator.act("skip", &it.failed[2]).await.ok();
    assert_eq!(it.after(0, &job).await, json!(["completed", 5]));
    assert_eq!(it.worker.drain().await, ["0", "1", "3", "4"]);
    let job = it.operator.get(&job).await.ok();
    assert_eq!((&job["movedOn"], &job["succeeded"]), (&json!(1), &json!(4)));
    assert_eq!(
        column(&it.operator.audits(json!({"auditType": "resubmit"})).await, "comment"),
        json!(["fixed", "fixed", "fixed", "fixed"])
    );
}

#[tokio::test]
async fn a_trial_waits_for_its_outcomes_and_goes_on_only_if_they_are_good() {
    let it = Incident::of(6).await;
    let terms = json!({"reason": "maybe", "trialSize": 2});
    let job = it.start("resubmit", terms.clone()).await;
    assert_eq!(it.after(100, &job).await, json!(["trial", 2]));
    it.fail_all().await;
    assert_eq!(it.after(0, &job).await, json!(["stopped", 2]));

    let job = it.start("resubmit", terms).await;
    it.after(0, &job).await;
    it.worker.drain().await;
    assert_eq!(it.after(0, &job).await, json!(["completed", 6]));
}

#[tokio::test]
async fn a_job_keeps_its_rate_survives_a_restart_and_can_be_cancelled() {
    let it = Incident::of(6).await;
    let job = it.start("skip", json!({"reason": "junk", "ratePerSecond": 0.5})).await;
    for (seconds, done) in [(0, 1), (1, 1), (1, 2), (600, 3)] {
        assert_eq!(it.after(seconds, &job).await, json!(["running", done]));
    }
    it.app.another().await.advance(2).await;
    it.operator.post(&format!("{job}/cancel"), json!({})).await.ok();
    assert_eq!(it.after(60, &job).await, json!(["cancelled", 4]));
    assert_eq!(it.operator.groups().await[0]["count"], 2);
}

#[tokio::test]
async fn a_job_stops_by_itself_when_the_failures_recur() {
    let it = Incident::of(15).await;
    let job = it.start("resubmit", json!({"reason": "hope", "ratePerSecond": 1})).await;
    for _ in 0..12 {
        it.after(1, &job).await;
        it.fail_all().await;
    }
    assert_eq!(it.after(1, &job).await, json!(["stopped", 10]));
}

#[tokio::test]
async fn a_trial_whose_messages_are_skipped_by_hand_tries_others() {
    let it = Incident::of(6).await;
    let job = it.start("resubmit", json!({"reason": "maybe", "trialSize": 2})).await;
    it.after(0, &job).await;
    for pending in it.operator.search(json!({"status": ["pending"]})).await.as_array().unwrap() {
        it.operator.act("skip", pending).await.ok();
    }
    assert_eq!(it.after(0, &job).await, json!(["trial", 4]));
    it.worker.drain().await;
    assert_eq!(it.after(0, &job).await, json!(["completed", 6]));
}

#[tokio::test]
async fn a_job_stops_when_its_starter_is_disabled_or_demoted() {
    for change in [json!({"disabled": true}), json!({"role": "reader"})] {
        let it = Incident::of(3).await;
        let job = it.start("skip", json!({"reason": "junk", "ratePerSecond": 1})).await;
        it.after(0, &job).await;
        let owner = it.app.token(Owner).await;
        owner.put(&format!("/api/admin/users/{}", it.app.user(Contributor).await), change).await.ok();
        it.app.advance(10).await;
        let job = owner.get(&job).await.ok();
        assert_eq!(json!([job["state"], job["stopReason"], job["done"]]), json!(["stopped", "starterLostRight", 1]));
        assert_eq!(column(&owner.audits(json!({"auditType": "cancelJob"})).await, "auditorName"), json!(["Weir"]));
    }
}

#[tokio::test]
async fn a_job_whose_list_takes_several_commits_to_gather_acts_on_each_message_once() {
    let it = Incident::of(0).await;
    for _ in 0..3 {
        it.worker.publish_all(vec![("", "1"); 700]).await;
    }
    while let Some(batch) = it.worker.receive_up_to(100).await.as_array().filter(|batch| !batch.is_empty()) {
        let failures =
            batch.iter().map(|it| json!({"coordinates": it["coordinates"], "outcome": "fail", "errorText": "boom"}));
        it.worker.post("/api/agent/settle-batch", json!({"settlements": Vec::from_iter(failures)})).await.ok();
    }
    let job = it.start("skip", json!({"reason": "junk"})).await;
    let replica = it.app.another().await;
    tokio::join!(it.app.advance(0), replica.advance(0));
    let job = it.operator.get(&job).await.ok();
    assert_eq!(json!([job["state"], job["done"], job["movedOn"]]), json!(["completed", 2_100, 0]));
    assert_eq!(it.operator.get("/api/overview").await.ok()["counts"]["skipped"], 2_100);
}
