//! Works through bulk jobs, a small transaction at a time. All of a job's state is in the database,
//! so any replica may take any step, and a restart loses nothing.

use weir_model::{Action, Job, JobAction, JobState, Timestamp};

use super::recover;
use crate::app::App;
use crate::error::Result;
use crate::store::{Db, NewAudit, Record, Tx};

const BATCH: i64 = 100;
/// A job stops when its recent failures outnumber its recent successes by this many.
const MAX_STRIKES: i64 = 10;
/// A job that has fallen behind its rate makes up at most this much, so it never comes in a burst.
const CATCH_UP_MS: i64 = 100;

enum Step {
    Become(JobState),
    Work(i64),
    WaitUntil(Timestamp),
    AwaitOutcomes,
}

/// Takes one step of each job that can take one. Returns when to call again, unless only a signal can tell.
pub async fn advance(app: &App) -> Result<Option<Timestamp>> {
    let mut soonest = None;
    for job in app.store.active_jobs().await? {
        let next = match next_step(&app.store, &job, app.now()).await? {
            Step::AwaitOutcomes => continue,
            Step::WaitUntil(at) => at,
            Step::Become(_) | Step::Work(_) => {
                app.store.write(move |tx| async move { take_step(&tx, &job.job_id).await }).await?;
                app.now()
            }
        };
        soonest = Some(soonest.map_or(next, |soonest: Timestamp| soonest.min(next)));
    }
    Ok(soonest)
}

async fn next_step(db: &Db, job: &Job, now: Timestamp) -> Result<Step> {
    let mut allowed = (job.total - job.done).min(BATCH);
    if job.state == JobState::Trial {
        allowed = allowed.min(job.trial_size.unwrap_or(0) - (job.done - job.moved_on));
        if allowed <= 0 {
            return Ok(match db.outcomes_awaited(&job.job_id).await? {
                1.. => Step::AwaitOutcomes,
                _ if job.failed_again > 0 => Step::Become(JobState::Stopped),
                _ => Step::Become(JobState::Running),
            });
        }
    }
    Ok(match job.rate_per_second {
        _ if allowed <= 0 => Step::Become(JobState::Completed),
        _ if job.strikes >= MAX_STRIKES => Step::Become(JobState::Stopped),
        None => Step::Work(allowed),
        Some(_) if now < job.next_at => Step::WaitUntil(job.next_at),
        Some(rate) => {
            Step::Work(allowed.min(1 + ((now.0 - job.next_at.0).min(CATCH_UP_MS) as f64 * rate / 1000.0) as i64))
        }
    })
}

/// Decides again under the lock, since another replica may have taken the step meanwhile.
async fn take_step(tx: &Tx, id: &str) -> Result<()> {
    tx.lock_all_sessions().await?;
    let Some(mut job) = tx.lock_job(id).await?.filter(|job| job.state.is_active()) else { return Ok(()) };
    let now = tx.now();
    match next_step(tx, &job, now).await? {
        Step::Become(state) => job.state = state,
        Step::Work(count) => {
            let items = tx.take_job_items(&job, count).await?;
            job.moved_on += count - act(tx, &job, &items).await?;
            job.done += count;
            let cost_ms = job.rate_per_second.map_or(0.0, |rate| (count as f64 * 1000.0 / rate).ceil());
            job.next_at = Timestamp(job.next_at.0.max(now.0 - CATCH_UP_MS) + cost_ms as i64);
        }
        Step::WaitUntil(_) | Step::AwaitOutcomes => return Ok(()),
    }
    tx.save_job_progress(&job).await
}

/// Returns how many it acted on. The others have moved on since the job started.
async fn act(tx: &Tx, job: &Job, items: &[(i64, Option<String>)]) -> Result<i64> {
    let audit =
        |action| NewAudit { client: job.client.clone(), ..NewAudit::new(action, &job.started_by).saying(&job.reason) };
    if job.action == JobAction::Resubmit {
        let mut failed = tx.lock_messages_at(&Vec::from_iter(items.iter().map(|(seq, _)| *seq))).await?;
        failed.retain(|Record { message, .. }| {
            message.status.is_failure() && items.iter().any(|(_, id)| id.as_ref() == Some(&message.message_id))
        });
        return Ok(
            recover::resubmit_locked(tx, &failed, audit(Action::Resubmit), Some(&job.job_id)).await?.len() as i64
        );
    }

    // One at a time, since a skip changes the other messages of its session.
    let mut skipped = 0;
    for (seq, id) in items {
        let is_due = |Record { message, .. }: &Record| match id {
            Some(id) => *id == message.message_id && message.status.can_be_skipped(),
            None => !message.status.is_resolved(),
        };
        if let Some(record) = tx.lock_messages_at(&[*seq]).await?.pop().filter(is_due) {
            recover::skip_locked(tx, record, audit(Action::Skip)).await?;
            skipped += 1;
        }
    }
    Ok(skipped)
}
