//! Runs the server until it is told to stop.

use anyhow::Context;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use weir_edge::{Clock, ConnectionLimits};

use crate::app::App;
use crate::limits::report;
use crate::settings::Settings;
use crate::{background, router};

/// Deep enough that a burst of new connections waits in the kernel instead of being dropped there.
const BACKLOG: u32 = 4096;

/// Binds first, so that links carry the real port when the settings ask for any.
pub async fn open(mut settings: Settings, clock: Clock) -> anyhow::Result<(App, TcpListener)> {
    let address = settings.listen;
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let listener =
        bind().with_context(|| format!("Cannot listen on {address}. Set Server:Listen to a free address"))?;
    settings.listen = listener.local_addr()?;
    Ok((App::open(settings, clock).await?, listener))
}

/// Serves until `app.shutdown` is cancelled. It starts no background work.
pub async fn serve(app: &App, listener: TcpListener) -> anyhow::Result<()> {
    let max_connections = app.settings.max_connections;
    let limits = ConnectionLimits { max_connections, ..ConnectionLimits::default() };
    let pipeline = router::pipeline(app)?;
    weir_edge::serve_with(listener, move |request, peer| pipeline.answer(request, peer), limits, app.shutdown.clone())
        .await;
    Ok(())
}

/// Serves, with the background work, until SIGTERM or SIGINT.
pub async fn run(app: &App, listener: TcpListener) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shutdown = app.shutdown.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        shutdown.cancel();
    });
    report::warnings(app).iter().for_each(|warning| tracing::warn!("{warning}"));
    if app.store.is_shared() && matches!(app.store.syncs_every_commit().await, Ok(false)) {
        tracing::warn!(
            "a crash of the database can lose acknowledged messages: turn its fsync and synchronous_commit on"
        );
    }
    tracing::info!(address = %app.settings.listen, version = env!("CARGO_PKG_VERSION"), "listening");

    let background = background::start(app);
    // As a task, so that connections are accepted on the threads that serve them.
    let serving = tokio::spawn({
        let app = app.clone();
        async move { serve(&app, listener).await }
    });
    let outcome = serving.await?;
    drop(background);
    tokio::time::timeout(std::time::Duration::from_secs(3), app.store.close()).await.ok();
    outcome
}
