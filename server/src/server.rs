//! Binds the ports, serves HTTP, and shuts down gracefully on a signal.

use std::future::ready;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::Request;
use axum::response::{IntoResponse, Redirect};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use weir_bridges::BrokerPreviewer;
use weir_core::app::App;
use weir_edge::{Clock, ConnectionLimits, Listener};
use weir_model::{HeldWork, links};
use weir_settings::Settings;
use weir_web::http::sub_path;
use weir_web::router;

use crate::background::{self, Background};

/// The listen backlog. It is deep enough that the kernel queues a burst of connections and does not drop them.
const BACKLOG: u32 = 4096;
/// The redirect port gets few connections, because they use the file descriptors that the main port leaves spare.
const REDIRECT_CONNECTIONS: usize = 24;

/// A server that has bound its ports and opened its database, but is not serving yet.
pub struct Server {
    pub app: Arc<App>,
    listener: TcpListener,
    redirecting: Option<TcpListener>,
}

impl Server {
    /// Binds the ports before building the services, so that links have the real port when the settings ask for port 0.
    pub async fn open(mut settings: Settings, clock: Clock) -> anyhow::Result<Self> {
        let listener = bind("Server:Listen", settings.server.listen)?;
        let redirecting =
            settings.server.redirect_from.map(|from| bind("Server:Tls:RedirectFrom", from)).transpose()?;
        settings.server.listen = listener.local_addr()?;
        Ok(Self { app: App::open(settings, clock, Box::new(BrokerPreviewer)).await?, listener, redirecting })
    }

    /// Serves until `app.shutdown` is cancelled. It starts no background work.
    pub async fn serve(self) -> anyhow::Result<()> {
        let Self { app, listener, redirecting } = self;
        let settings = &app.settings.server;
        let service = router::service(&app)?;
        if let Some(plain) = redirecting {
            tokio::spawn(redirect(plain, app.clone()));
        }
        let limits = ConnectionLimits { max_connections: settings.max_connections, ..ConnectionLimits::default() };
        let mut listener =
            Listener::new(listener, limits).keep_alive(settings.keep_alive).slow_lane(weir_edge::cpu_quota());
        if let Some(certificates) = &app.certificates {
            listener = listener.tls(certificates.tls.clone());
        }
        listener.serve_service(service, app.shutdown.clone()).await;
        Ok(())
    }

    /// Serves, with the background work, until SIGTERM or SIGINT.
    pub async fn run(self) -> anyhow::Result<()> {
        let app = self.app.clone();
        tokio::spawn(stop_on_signal(app.clone())?);
        app.store.signals().event_log.switch_on();
        app.limits.log_warnings();
        if app.store.is_postgres() && matches!(app.store.syncs_every_commit().await, Ok(false)) {
            tracing::warn!(
                "a crash of the database can lose acknowledged messages: turn its fsync and synchronous_commit on"
            );
        }
        if let Some(notice) = HeldWork::notice(&app.holds.held_work()) {
            tracing::warn!(page = format!("{}{}", app.settings.server.base_url(), links::RESTORE_HOLD), "{notice}");
        }
        tracing::info!(address = %app.settings.server.listen, version = env!("CARGO_PKG_VERSION"), "listening");

        let background = Background::start(&app, background::tasks(&app));
        // Serve in a spawned task, so that connections are accepted on the worker threads that serve them.
        let outcome = tokio::spawn(self.serve()).await?;
        drop(background);
        if let Some(traces) = &app.traces {
            traces.stop().await;
        }
        tokio::time::timeout(std::time::Duration::from_secs(3), app.store.close()).await.ok();
        outcome
    }
}

fn bind(setting: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().map_err(|error| {
        let fix = match error.kind() {
            ErrorKind::AddrInUse => format!("If Weir is not already running there, set {setting} to a free address"),
            ErrorKind::PermissionDenied => format!("Allow Weir to use that port, or set {setting} to one above 1023"),
            _ => format!("Set {setting} to an address of this machine"),
        };
        anyhow::anyhow!("Cannot listen on {address}: {error}. {fix}.")
    })
}

/// Returns a future that shuts the server down on a signal. SIGTERM drains first. SIGINT, or a second signal, stops the
/// server without waiting for the drain.
fn stop_on_signal(app: Arc<App>) -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        let drain = app.settings.server.drain;
        let draining = async {
            terminate.recv().await;
            app.draining.cancel();
            if !drain.is_zero() {
                tracing::info!(seconds = drain.as_secs(), "draining");
                tokio::time::timeout(drain, terminate.recv()).await.ok();
            }
        };
        tokio::select! {
            () = draining => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        app.shutdown.cancel();
    })
}

/// Redirects every request on the plain HTTP port to the public URL.
async fn redirect(plain: TcpListener, app: Arc<App>) {
    let settings = app.settings.clone();
    let answer = move |request: Request, _| {
        let asked =
            request.uri().path_and_query().map(|it| it.as_str()).filter(|it| it.starts_with('/')).unwrap_or("/");
        let own = sub_path::strip_base(settings.server.base_path(), asked);
        ready(
            Redirect::permanent(&format!("{}{}", settings.server.base_url(), own.as_deref().unwrap_or(asked)))
                .into_response(),
        )
    };
    let limits = ConnectionLimits { max_connections: REDIRECT_CONNECTIONS, ..ConnectionLimits::default() };
    Listener::new(plain, limits).serve(answer, app.shutdown.clone()).await;
}
