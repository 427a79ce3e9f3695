//! The work that no request starts. All of it is safe on any number of replicas at once.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use weir_model::Timestamp;

use crate::app::App;
use crate::error::Result;
use crate::recovery::{job_runner, retention, webhook};

const TICK: Duration = Duration::from_millis(200);
const SECOND: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(1);

/// Dropping the set stops the work.
pub fn start(app: &App) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    let catching_up = if app.store.is_shared() { SECOND } else { TICK };
    tasks.spawn(every(app.clone(), catching_up, "catching up", |app| async move { app.store.catch_up().await }));
    tasks.spawn(every(app.clone(), SECOND, "rechecking", |app| async move { app.store.recheck().await }));
    tasks.spawn(every(app.clone(), TICK, "ending leases", |app| async move { app.queue.sweep_due().await }));
    tasks.spawn(every(app.clone(), SECOND, "routing", |app| async move { app.queue.route_the_rest().await }));
    tasks.spawn(every(app.clone(), SECOND, "folding totals", |app| async move { app.store.fold_changes().await }));
    tasks.spawn(every(app.clone(), TICK, "tidying files", |app| async move { app.store.tidy_files().await }));
    tasks.spawn(every(app.clone(), TICK, "indexing", |app| async move {
        // Now and then anyway, for what a process that has died left behind.
        if app.words.is_behind() || app.pacer.is_due("indexing anyway", 10) {
            app.words.catch_up().await
        } else {
            Ok(())
        }
    }));
    tasks.spawn(every(app.clone(), Duration::from_secs(600), "retention", |app| async move {
        retention::expire(&app).await
    }));
    tasks.spawn(every(app.clone(), Duration::from_secs(30), "sweeping limiters", |app| async move {
        app.limits.sweep();
        Ok(())
    }));
    tasks.spawn(on_signal(
        app.clone(),
        |app| &app.store.signals().jobs,
        "jobs",
        |app| async move { job_runner::advance(&app.store).await },
    ));
    tasks.spawn(on_signal(
        app.clone(),
        |app| &app.store.signals().announcements,
        "the webhook",
        |app| async move { webhook::advance(&app).await },
    ));
    tasks
}

async fn every<F: Future<Output = Result<()>>>(app: App, pause: Duration, name: &'static str, work: impl Fn(App) -> F) {
    loop {
        if let Err(error) = work(app.clone()).await {
            report(&app, name, &error).await;
        }
        sleep(pause).await;
    }
}

/// `work` says when it next wants to run. A signal brings that forward.
async fn on_signal<F>(app: App, signal: fn(&App) -> &Notify, name: &'static str, work: impl Fn(App) -> F)
where
    F: Future<Output = Result<Option<Timestamp>>>,
{
    loop {
        match work(app.clone()).await {
            Ok(None) => signal(&app).notified().await,
            Ok(Some(next)) => {
                let wait = Duration::from_millis((next.0 - app.now().0).clamp(0, 60_000) as u64);
                timeout(wait, signal(&app).notified()).await.ok();
            }
            Err(error) => report(&app, name, &error).await,
        }
    }
}

async fn report(app: &App, work: &'static str, error: &crate::error::Error) {
    if app.pacer.is_due(work, 30) {
        tracing::error!(work, error = error.with_cause(), "background work failed, and will be tried again");
    }
    sleep(AFTER_FAILURE).await;
}
