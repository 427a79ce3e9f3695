//! An idle poll gives way, at the default limits.

use axum::http::Method;
use tokio::task::JoinHandle;

use crate::harness::*;

const POLL: &str = "/api/agent/receive?waitSeconds=60";

type Pending = JoinHandle<reqwest::Result<reqwest::Response>>;

fn poll(agent: &Caller, path: &str) -> Pending {
    tokio::spawn(agent.request(Method::GET, path).send())
}

/// Starts a poll for each agent in turn, so that the first 20 idle and the rest are queued.
async fn fill(app: &TestApp, agents: &[Caller]) -> Vec<Pending> {
    let receive = &app.limits.receive;
    let mut polls = Vec::new();
    for agent in agents {
        polls.push(poll(agent, POLL));
        until(async || receive.idle() + receive.queued() == polls.len()).await;
    }
    polls
}

/// An endpoint that has looked once, and so is known to have no work.
async fn idle_endpoint(app: &TestApp, id: &str) -> Caller {
    let agent = app.agent(id).await;
    assert_eq!(agent.receive().await, None);
    agent
}

async fn idle_endpoints(app: &TestApp, count: usize) -> Vec<Caller> {
    let mut agents = Vec::new();
    for n in 0..count {
        agents.push(idle_endpoint(app, &format!("endpoint{n}")).await);
    }
    agents
}

async fn gave_way(polls: &mut Vec<Pending>) -> Vec<u16> {
    until(async || polls.iter().any(JoinHandle::is_finished)).await;
    let ended = futures_util::future::join_all(polls.extract_if(.., |poll| poll.is_finished())).await;
    ended.into_iter().map(|poll| poll.unwrap().unwrap().status().as_u16()).collect()
}

#[tokio::test]
async fn an_endpoint_that_fills_every_place_makes_room_for_another() {
    let app = TestApp::start().await;
    let greedy = idle_endpoint(&app, "greedy").await;
    let other = idle_endpoint(&app, "other").await;
    let mut polls = fill(&app, &vec![greedy; 25]).await;
    let _waiting = poll(&other, POLL);
    assert_eq!(gave_way(&mut polls).await, [204]);
    until(async || app.limits.receive.idle() == 20).await;
    assert_eq!(app.limits.receive.running(), 20);
    assert_eq!(app.limits.receive.queued(), 5);
}

#[tokio::test]
async fn the_poll_that_gave_way_cannot_take_its_place_back() {
    let app = TestApp::start().await;
    let greedy = idle_endpoint(&app, "greedy").await;
    let other = idle_endpoint(&app, "other").await;
    let mut polls = fill(&app, &vec![greedy.clone(); 25]).await;
    let waiting = poll(&other, POLL);
    gave_way(&mut polls).await;
    for _ in 0..3 {
        greedy.get(POLL).await.is(429);
        app.advance(1).await;
    }
    assert!(!waiting.is_finished());
}

#[tokio::test]
async fn a_poll_with_work_gets_in_though_every_endpoint_holds_one_place() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let mut polls = fill(&app, &idle_endpoints(&app, 25).await).await;
    worker.publish("s", "1").await;
    assert_eq!(worker.get(POLL).await.ok()["payload"], "1");
    assert_eq!(gave_way(&mut polls).await, [204]);
}

#[tokio::test]
async fn a_queued_poll_goes_ahead_when_work_comes_for_it() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    assert_eq!(worker.receive().await, None);
    let _polls = fill(&app, &idle_endpoints(&app, 22).await).await;
    let queued = poll(&worker, POLL);
    until(async || app.limits.receive.queued() == 3).await;
    worker.publish("s", "1").await;
    assert_eq!(queued.await.unwrap().unwrap().status(), 200);
}

#[tokio::test]
async fn idle_polls_for_one_type_give_way_to_their_own_endpoints_work_of_another() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let _polls: Vec<_> = (0..20).map(|_| poll(&worker, &format!("{POLL}&eventTypeId=quiet"))).collect();
    until(async || app.limits.receive.idle() == 20).await;
    worker.publish("s", "1").await;
    assert_eq!(worker.get(POLL).await.ok()["payload"], "1");
}

#[tokio::test]
async fn an_endpoint_with_no_work_and_no_place_gets_one_only_after_a_while() {
    let app = TestApp::start().await;
    let mut agents = idle_endpoints(&app, 26).await;
    let last = agents.pop().unwrap();
    let mut polls = fill(&app, &agents).await;
    for _ in 0..3 {
        last.get(POLL).await.is(429);
    }
    app.advance(1).await;
    let _waiting = poll(&last, POLL);
    assert_eq!(gave_way(&mut polls).await, [204]);
    assert_eq!(app.limits.receive.running(), 20);
    assert_eq!(app.limits.receive.queued(), 5);
}
