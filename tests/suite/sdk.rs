use weir_agent::{Agent, Client, Error, Event, Message};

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
