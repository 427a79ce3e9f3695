use weir_agent::{Agent, Client, Error, Event, Failure, Message};

use crate::harness::*;

#[tokio::test]
async fn a_rust_agent_renews_settles_reports_errors_and_finishes_its_work_when_stopped() {
    let app = TestApp::start().await;
    let client = Client::new(&app.url, app.agent("billing").await.secret()).unwrap();
    client.define(TYPE, &json!({}), None).await.unwrap();
    for payload in ["7", "seven", "panic", "slow"] {
        client.publish(Event::new(TYPE, payload).unwrap()).await.unwrap();
    }
    let (stop, finish) = (tokio_util::sync::CancellationToken::new(), tokio_util::sync::CancellationToken::new());
    let (stopper, finished) = (stop.clone(), finish.clone());
    let agent = Agent::new(client).lease(std::time::Duration::from_secs(1)).on(TYPE, move |message: Message| {
        let (stop, finish) = (stopper.clone(), finished.clone());
        async move {
            match &*message.json::<String>()? {
                "panic" => panic!("a bug"),
                "slow" => stop.cancel(),
                number => return Ok(number.parse::<u8>().map(drop)?),
            }
            finish.cancelled().await;
            Ok(())
        }
    });
    let operator = app.token(Reader).await;
    let watch_a_renewal = async {
        stop.cancelled().await;
        let leased_until = app.store.next_due().await.unwrap();
        app.clock.advance(std::time::Duration::from_millis(500));
        until(async || app.store.next_due().await.unwrap() > leased_until).await;
        finish.cancel();
    };
    tokio::join!(agent.run_until(stop.cancelled()), watch_a_renewal).0.unwrap();
    let messages = operator.search(json!({})).await;
    assert_eq!(column(&messages, "status"), json!(["completed", "failed", "failed", "completed"]));
    assert!(
        text(&messages[1]["errorContent"]["errorText"]).contains("a bug")
            && text(&messages[2]["errorContent"]["errorType"]).ends_with("ParseIntError")
    );

    let unknown = Agent::new(Client::new(&app.url, "weir_no_key").unwrap()).run_until(std::future::pending()).await;
    assert!(matches!(unknown, Err(Error::Refused { status: 401, .. })));
}

#[tokio::test]
async fn a_rust_agent_holds_one_poll_and_still_works_on_many_at_once() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let all_working = std::sync::Arc::new(tokio::sync::Barrier::new(31));
    let barrier = all_working.clone();
    let agent = Agent::new(Client::new(&app.url, worker.secret()).unwrap()).concurrency(50).on(TYPE, move |_| {
        let barrier = barrier.clone();
        async move {
            barrier.wait().await;
            Ok(())
        }
    });
    let watching = async {
        worker.publish_all(vec![("", "1"); 30]).await;
        all_working.wait().await;
        until(async || app.limits.receive.idle() == 1).await;
        assert_eq!((app.limits.receive.running(), app.limits.receive.queued()), (1, 0));
    };
    agent.run_until(watching).await.unwrap();
    assert_eq!(app.token(Reader).await.get("/api/overview").await.ok()["counts"]["completed"], 30);
}

/// Lines of `{eventTypeId, payload}`: those of the file that `WEIR_EVENTS` names, or else a few of our own.
fn events() -> Vec<Value> {
    let own = include_str!("../data/events.jsonl").to_owned();
    let lines = std::env::var("WEIR_EVENTS").map_or(own, |file| std::fs::read_to_string(file).unwrap());
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Returns the payloads, in the order of delivery.
async fn work_off(client: &Client, batch: usize, count: usize, outcome: Result<(), Failure>) -> Vec<Value> {
    let (lease, mut payloads) = (std::time::Duration::from_secs(60), Vec::new());
    while payloads.len() < count {
        let messages = match batch {
            1 => Vec::from_iter(client.receive(lease).await.unwrap()),
            _ => client.receive_batch(batch, lease).await.unwrap(),
        };
        match &messages[..] {
            [only] if batch == 1 => client.settle(only, outcome.clone()).await.unwrap(),
            _ => {
                let results = client.settle_batch(messages.iter().map(|it| (it, outcome.clone()))).await.unwrap();
                assert!(results.iter().all(Result::is_ok));
            }
        }
        payloads.extend(messages.iter().map(|message| message.json::<Value>().unwrap()));
    }
    payloads
}

async fn publish_fail_and_resubmit(batch: usize) {
    let (app, events) = (TestApp::start().await, events());
    let client = Client::new(&app.url, app.agent("billing").await.secret()).unwrap();
    for event_type in std::collections::BTreeSet::from_iter(events.iter().map(|event| text(&event["eventTypeId"]))) {
        client.define(event_type, &json!({"type": "object"}), None).await.unwrap();
        client.subscribe(event_type).await.unwrap();
    }
    for chunk in events.chunks(batch) {
        let mut chunk = chunk.iter().map(|event| Event::new(text(&event["eventTypeId"]), &event["payload"]).unwrap());
        match batch {
            1 => drop(client.publish(chunk.next().unwrap()).await.unwrap()),
            _ => drop(client.publish_batch(chunk).await.unwrap()),
        }
    }
    let payloads = column(&json!(events), "payload");
    assert_eq!(
        json!(work_off(&client, batch, events.len(), Err(Failure::new("Timeout", "Timed out"))).await),
        payloads
    );

    let operator = app.token(Contributor).await;
    let group = format!("/api/failure-groups/{}/resubmit", text(&operator.groups().await[0]["id"]));
    operator.post(&group, json!({"reason": "fixed"})).await.is(202);
    app.advance(0).await;
    assert_eq!(json!(work_off(&client, batch, events.len(), Ok(())).await), payloads);
    assert_eq!(operator.get("/api/overview").await.ok()["counts"]["completed"], events.len());
}

#[tokio::test]
async fn the_rust_client_takes_events_through_a_failure_and_a_resubmit_singly() {
    publish_fail_and_resubmit(1).await;
}

#[tokio::test]
async fn the_rust_client_takes_events_through_a_failure_and_a_resubmit_in_batches() {
    publish_fail_and_resubmit(50).await;
}
