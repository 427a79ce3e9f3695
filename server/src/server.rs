//! Runs the server until it is told to stop.

use std::sync::Arc;

use anyhow::Context;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use weir_edge::{Clock, ConnectionLimits};

use crate::app::App;
use crate::background::Background;
use crate::router;
use crate::settings::Settings;

/// Deep enough that a burst of new connections waits in the kernel instead of being dropped there.
const BACKLOG: u32 = 4096;

/// A server that has its port and its database, and has yet to serve.
pub struct Server {
    pub app: Arc<App>,
    listener: TcpListener,
}

impl Server {
    /// Binds first, so that links carry the real port when the settings ask for any.
    pub async fn open(mut settings: Settings, clock: Clock) -> anyhow::Result<Self> {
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
        Ok(Self { app: App::open(settings, clock).await?, listener })
    }

    /// Serves until `app.shutdown` is cancelled. It starts no background work.
    pub async fn serve(self) -> anyhow::Result<()> {
        let limits =
            ConnectionLimits { max_connections: self.app.settings.max_connections, ..ConnectionLimits::default() };
        let service = router::service(&self.app)?;
        let answer = move |request, peer| service.answer(request, peer);
        weir_edge::serve_with(self.listener, answer, limits, self.app.shutdown.clone()).await;
        Ok(())
    }

    /// Serves, with the background work, until SIGTERM or SIGINT.
    pub async fn run(self) -> anyhow::Result<()> {
        let app = self.app.clone();
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let shutdown = app.shutdown.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            tracing::info!("stopping");
            shutdown.cancel();
        });
        app.limits.log_warnings();
        if app.store.is_shared() && matches!(app.store.syncs_every_commit().await, Ok(false)) {
            tracing::warn!(
                "a crash of the database can lose acknowledged messages: turn its fsync and synchronous_commit on"
            );
        }
        tracing::info!(address = %app.settings.listen, version = env!("CARGO_PKG_VERSION"), "listening");

        let background = Background::start(&app);
        // As a task, so that connections are accepted on the threads that serve them.
        let outcome = tokio::spawn(self.serve()).await?;
        drop(background);
        tokio::time::timeout(std::time::Duration::from_secs(3), app.store.close()).await.ok();
        outcome
    }
}
