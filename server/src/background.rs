//! The work that no request starts. All of it is safe on any number of replicas at once.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use weir_model::Timestamp;

use crate::app::App;
use crate::error::{Error, Result};
use crate::pacer::Pacer;
use crate::recovery::describe_again;
use crate::signals::Signals;
use crate::{bridges, logging};

const TICK: Duration = Duration::from_millis(200);
const SECOND: Duration = Duration::from_secs(1);
const TEN_MINUTES: Duration = Duration::from_secs(600);

/// Dropping it stops the work.
pub struct Background {
    app: Arc<App>,
    tasks: JoinSet<()>,
}

impl Background {
    pub fn start(app: &Arc<App>) -> Self {
        let mut work = Self { app: app.clone(), tasks: JoinSet::new() };
        let catching_up = if app.store.is_shared() { SECOND } else { TICK };
        work.every(catching_up, "catching up", |app| async move { app.store.catch_up().await });
        work.every(SECOND, "rechecking", |app| async move { app.store.recheck().await });
        work.every(SECOND, "folding totals", |app| async move { app.store.fold_changes().await });
        work.every(TICK, "tidying files", |app| async move { app.store.tidy_files().await });
        work.every(TICK, "ending leases", |app| async move { app.queue.sweep_due().await });
        work.every(SECOND, "routing", |app| async move { app.queue.route_the_rest().await });
        work.every(SECOND, "regrouping", |app| async move { app.regrouping.move_the_rest().await });
        work.every(SECOND, "adopting groups", |app| async move { app.regrouping.adopt_earlier_groups().await });
        work.every(SECOND, "describing groups", |app| async move { describe_again(&app.store).await });
        work.every(SECOND, "resolving groups", |app| async move { app.incidents.resolve_emptied().await });
        work.every(SECOND, "watching for alerts", |app| async move {
            let began = Instant::now();
            let looked = app.watcher.look().await;
            // A look that is slow, as with a thousand busy endpoints, comes less often.
            sleep((began.elapsed() * 20).min(2 * SECOND)).await;
            looked
        });
        if app.settings.rewrites_after_erase && !app.store.is_shared() {
            work.every(SECOND, "scrubbing files", |app| async move {
                let began = Instant::now();
                let scrubbed = app.store.scrub_files().await;
                // Writers wait for it, so however many erasures come, it takes a tenth of their time at most.
                sleep(began.elapsed() * 9).await;
                scrubbed
            });
        }
        if app.certificates.is_some() {
            work.every(SECOND, "reloading the certificate", |app| async move {
                app.certificates.iter().for_each(|certificates| certificates.reload());
                Ok(())
            });
            work.every(SECOND, "renewing the certificate", |app| async move {
                let Some(certificates) = &app.certificates else { return Ok(()) };
                certificates.renew().await
            });
        }
        work.every(Duration::ZERO, "indexing", |app| async move { app.words.keep_up().await });
        work.every(30 * SECOND, "reindexing", |app| async move {
            // It rests for as long as it has worked, so that it never takes over half of a small machine.
            let mut began = Instant::now();
            while app.words.reindex_some().await? {
                sleep(began.elapsed()).await;
                began = Instant::now();
            }
            Ok(())
        });
        work.every(30 * SECOND, "tidying packs", |app| async move { app.store.tidy_packs().await });
        work.every(TEN_MINUTES, "retention", |app| async move { app.retention.expire().await });
        work.every(TEN_MINUTES, "sampling the size", |app| async move { app.storage.sample().await });
        work.every(TEN_MINUTES, "ending sign-ins", |app| async move { app.sign_ins.delete_expired().await });
        work.every(TEN_MINUTES, "ending windows", |app| async move { app.limits.delete_ended_windows().await });
        work.every(30 * SECOND, "sweeping limiters", |app| async move {
            app.limits.sweep();
            Ok(())
        });
        work.every(SECOND, "reporting dropped log lines", |_| async {
            logging::report_dropped_lines();
            Ok(())
        });
        work.on_signal(|signals| &signals.jobs, "jobs", |app| async move { app.job_runner.advance().await });
        work.on_signal(|signals| &signals.notices, "alerts", |app| async move { app.courier.advance().await });
        work.on_signal(
            |signals| &signals.announcements,
            "the webhook",
            |app| async move {
                let Some(webhook) = &app.webhook else { return Ok(None) };
                webhook.advance().await
            },
        );
        for bridge in &app.settings.bridges {
            work.tasks.spawn(bridges::run(
                bridge.clone(),
                app.settings.aws.clone(),
                app.queue.clone(),
                app.bridges.clone(),
            ));
        }
        work
    }

    fn every<F>(&mut self, pause: Duration, name: &'static str, work: fn(Arc<App>) -> F)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let app = self.app.clone();
        self.tasks.spawn(async move {
            let failures = Pacer::new(app.clock.clone());
            loop {
                if let Err(error) = surviving_bugs(work(app.clone())).await {
                    report(&failures, name, &error).await;
                }
                sleep(pause).await;
            }
        });
    }

    /// `work` says when it next wants to run. A signal brings that forward.
    fn on_signal<F>(&mut self, signal: fn(&Signals) -> &Notify, name: &'static str, work: fn(Arc<App>) -> F)
    where
        F: Future<Output = Result<Option<Timestamp>>> + Send + 'static,
    {
        let app = self.app.clone();
        self.tasks.spawn(async move {
            let failures = Pacer::new(app.clock.clone());
            let signal = signal(app.store.signals());
            loop {
                match surviving_bugs(work(app.clone())).await {
                    Ok(None) => signal.notified().await,
                    Ok(Some(next)) => {
                        let wait = Duration::from_millis((next.0 - app.store.now().0).clamp(0, 60_000) as u64);
                        timeout(wait, signal.notified()).await.ok();
                    }
                    Err(error) => report(&failures, name, &error).await,
                }
            }
        });
    }
}

/// Or a panic would end this work until the next start, and nothing would say so.
async fn surviving_bugs<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(Error::internal("it panicked")))
}

async fn report(failures: &Pacer, work: &'static str, error: &Error) {
    if failures.is_due(work, 30) {
        tracing::error!(work, error = error.with_cause(), "background work failed, and will be tried again");
    }
    sleep(SECOND).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_panics_gives_an_error_to_report() {
        let outcome: Result<()> = surviving_bugs(async { panic!("a bug") }).await;
        assert!(outcome.unwrap_err().with_cause().contains("it panicked"));
    }
}
