use std::time::Duration;

use axum::extract::State;
use tokio::sync::Mutex;

use super::Web;
use crate::app::App;
use crate::error::{Error, Result};

const CACHED_FOR: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(2);

/// The last check and its time. Probes are exempt from every limit, so they share one check a second.
#[derive(Default)]
pub struct Readiness(Mutex<Option<(Duration, bool)>>);

pub async fn alive(app: App) -> &'static str {
    app.limits.gate.overload.note_favoured();
    "Healthy"
}

pub async fn ready(State(web): State<Web>) -> Result<&'static str> {
    let app = &web.app;
    app.limits.gate.overload.note_favoured();
    let mut last = web.readiness.0.lock().await;
    if last.is_none_or(|(at, _)| app.clock.elapsed() - at >= CACHED_FOR) {
        let answers = matches!(tokio::time::timeout(PATIENCE, app.store.ping()).await, Ok(Ok(())));
        *last = Some((app.clock.elapsed(), answers));
    }
    match *last {
        Some((_, true)) => Ok("Healthy"),
        _ => Err(Error::unavailable("database_unavailable", "The database cannot be reached.")),
    }
}
