//! Random histories, checked step by step against a model that is a queue for each session.

use std::collections::{BTreeMap, VecDeque};

use crate::harness::*;

#[derive(Clone, Debug, Default, PartialEq)]
enum Head {
    #[default]
    Ready,
    Leased(Value),
    Failed(Value),
}

#[derive(Default)]
struct Session {
    /// Each payload with its event's id.
    queue: VecDeque<(u32, Value)>,
    head: Head,
    lapses: u32,
}

impl Session {
    fn resolve_head(&mut self) {
        self.queue.pop_front();
        (self.head, self.lapses) = (Head::Ready, 0);
    }
}

#[tokio::test]
async fn nothing_is_lost_reordered_or_leased_twice() {
    for seed in 0..5 {
        run(seed).await;
    }
}

async fn run(seed: u64) {
    let app = TestApp::with(&[("RateLimiting__Enabled", "false")]).await;
    let (worker, operator) = (app.worker("billing").await, app.token(Contributor).await);
    let (mut random, mut sessions) = (fastrand::Rng::with_seed(seed), BTreeMap::<String, Session>::new());
    let by_event = async |event: &Value| operator.search(json!({"eventId": event})).await[0].take();

    for step in 0..200 {
        let name = random.u8(..4).to_string();
        let session = sessions.entry(name.clone()).or_default();
        match (random.u8(..12), session.head.clone()) {
            (0..3, _) => {
                session.queue.push_back((step, worker.publish(&name, &step.to_string()).await["eventId"].take()))
            }
            (3..6, Head::Leased(delivery)) => {
                worker.complete(&delivery).await.ok();
                session.resolve_head();
            }
            (6..8, Head::Leased(delivery)) => {
                worker.fail(&delivery, "boom").await.ok();
                session.head = Head::Failed(delivery);
            }
            (3..6, Head::Failed(delivery)) => {
                operator.act("resubmit", &delivery).await.ok();
                (session.head, session.lapses) = (Head::Ready, 0);
            }
            (8, head) if !session.queue.is_empty() => {
                let index = random.usize(..session.queue.len());
                let answer = operator.act("skip", &by_event(&session.queue[index].1).await).await;
                match (index, head) {
                    (0, Head::Leased(_)) => assert_eq!(answer.status, 409),
                    (0, _) => session.resolve_head(),
                    _ => drop(session.queue.remove(index)),
                }
            }
            (9, _) => {
                app.advance(300).await;
                for session in sessions.values_mut() {
                    let Head::Leased(delivery) = session.head.clone() else { continue };
                    worker.complete(&delivery).await.is(400);
                    session.lapses += 1;
                    session.head = if session.lapses == 5 { Head::Failed(delivery) } else { Head::Ready };
                }
            }
            _ => {
                let ready =
                    sessions.values_mut().filter(|session| session.head == Head::Ready && !session.queue.is_empty());
                let (oldest, delivery) = (ready.min_by_key(|session| session.queue[0].0), worker.receive().await);
                let expected = oldest.as_ref().map(|session| session.queue[0].0.to_string());
                assert_eq!(
                    delivery.as_ref().map(|delivery| text(&delivery["payload"]).to_owned()),
                    expected,
                    "seed {seed}, step {step}"
                );
                if let Some((session, delivery)) = oldest.zip(delivery) {
                    session.head = Head::Leased(delivery);
                }
            }
        }

        let overview = weir::recovery::overview::overview(&app).await.unwrap().counts;
        let groups = app.store.open_groups(None, 10).await.unwrap();
        let failed = || sessions.values().filter(|session| matches!(session.head, Head::Failed(_)));
        let unresolved: usize = sessions.values().map(|session| session.queue.len()).sum();
        let in_groups: i64 = groups.iter().map(|group| group.count + group.waiting).sum();
        assert_eq!(
            [overview.backlog() + overview.failures(), overview.failures(), in_groups].map(|count| count as usize),
            [unresolved, failed().count(), failed().map(|session| session.queue.len()).sum()],
            "seed {seed}, step {step}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_publishers_and_workers_keep_each_publishers_order() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let (leased, done) = (parking_lot::Mutex::new(Vec::new()), parking_lot::Mutex::new(Vec::new()));
    let publishers = race(6, async |publisher| {
        for number in 0..30 {
            worker.publish(&(publisher % 2).to_string(), &format!("[{publisher},{number}]")).await;
        }
    });
    let workers = race(6, async |_| {
        while done.lock().len() < 180 {
            let Some(delivery) = worker.receive().await else { continue };
            let session = delivery["coordinates"]["sessionId"].clone();
            assert!(!leased.lock().contains(&session), "two leases in one session");
            leased.lock().push(session.clone());
            done.lock().push(serde_json::from_str::<(usize, usize)>(text(&delivery["payload"])).unwrap());
            worker.post("/api/agent/renew", json!({"coordinates": delivery["coordinates"]})).await.ok();
            leased.lock().retain(|other| *other != session);
            worker.complete(&delivery).await.ok();
        }
    });
    tokio::join!(publishers, workers);
    for publisher in 0..6 {
        assert!(done.lock().iter().filter(|(who, _)| *who == publisher).map(|(_, number)| *number).eq(0..30));
    }
}
