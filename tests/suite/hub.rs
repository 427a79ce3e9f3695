//! The hub's stream of changes.

use axum::http::Method;

use crate::harness::*;

pub async fn open_hub_stream(caller: &Caller) -> reqwest::Response {
    caller.request(Method::GET, "/hubs/grid-events").send().await.unwrap()
}

#[tokio::test]
async fn the_hub_refuses_streams_past_its_ceiling() {
    let app = TestApp::with(&[("CircuitLimits__MaxHubStreams", "1")]).await;
    let reader = app.token(Reader).await;
    let _stream = open_hub_stream(&reader).await;
    reader.get("/hubs/grid-events").await.is(429).says("MaxHubStreams");
}

#[tokio::test]
async fn the_hub_streams_changes() {
    let app = TestApp::start().await;
    let worker = app.worker("billing").await;
    let reader = app.token(Reader).await;
    let mut stream = open_hub_stream(&reader).await;
    worker.failure("s", "1", "boom").await;
    while !String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap()).contains("\"failed\":1") {}
}
