//! Run it with `cargo run -p weir-edge --example protect`, and ask for `http://127.0.0.1:3000` six times in a minute.

use std::net::SocketAddr;

use axum::Router;
use axum::routing::get;
use weir_edge::{GateLayer, GateLimits, Rate};

#[tokio::main]
async fn main() -> std::io::Result<()> {
    tracing_subscriber::fmt::init();
    let app = Router::new()
        .route("/", get(|| async { "hello\n" }))
        .layer(GateLayer::new(GateLimits { rate: Rate::fixed(5, 60), ..GateLimits::default() }))
        // This route is added after the layer, and so is exempt from it.
        .route("/health", get(|| async { "ok\n" }));

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    tracing::info!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await
}
