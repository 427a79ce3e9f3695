//! Starting and cancelling bulk recovery. [`super::job_runner`] does the work.

use std::sync::Arc;

use weir_model::{Action, Job, JobAction, JobPreview, JobState, Timestamp};

use super::groups;
use super::recover::MAX_REASON;
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Operator;
use crate::ids::new_id;
use crate::store::{Cursor, Db, NewAudit, Selection, Tx};
use crate::text::{self, check_range};

const MAX_ACTIVE: usize = 20;
const MAX_TICKED: usize = 200;

#[derive(Clone, Debug, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct JobTerms {
    /// Goes into each message's audit.
    pub reason: String,
    /// Absent means as fast as possible.
    #[schemars(range(min = 0.01, max = 100_000))]
    pub rate_per_second: Option<f64>,
    /// Resubmits this many first, and goes on only if all of them complete.
    #[schemars(range(min = 1, max = 1_000))]
    pub trial_size: Option<i64>,
}

async fn check_selection(app: &App, selection: &Selection) -> Result<()> {
    match selection {
        Selection::Group { id, .. } => groups::find(app, id).await.map(drop),
        Selection::Messages(ids) => check_range("The number of ticked messages", ids.len(), 1..=MAX_TICKED).map(drop),
    }
}

pub async fn preview(app: &App, action: JobAction, selection: &Selection) -> Result<JobPreview> {
    check_selection(app, selection).await?;
    let as_of = if let Selection::Group { as_of, .. } = selection { *as_of } else { app.now() };
    app.store.preview_job(selection, action, as_of).await
}

pub async fn start(
    app: &App,
    operator: &Operator,
    action: JobAction,
    selection: Selection,
    terms: JobTerms,
) -> Result<Job> {
    let audit = operator.authorize(app, Action::StartJob).await?;
    let terms = JobTerms {
        reason: text::required("reason", &terms.reason, MAX_REASON)?,
        rate_per_second: terms
            .rate_per_second
            .map(|rate| check_range("ratePerSecond", rate, 0.01..=100_000.0))
            .transpose()?,
        trial_size: terms.trial_size.map(|size| check_range("trialSize", size, 1..=1_000)).transpose()?,
    };
    check_selection(app, &selection).await?;
    check_room(&app.store).await?;

    let mut job = new_job(&audit, action, terms, app.now());
    job.user_id = Some(operator.user_id.clone());
    if let Selection::Group { id, .. } = &selection {
        job.failure_group_id = Some(id.clone());
    }
    job.total = gather(app, &job, &selection).await?;
    app.store.write(move |tx| async move { insert(&tx, &job, audit).await.map(|()| job) }).await
}

/// Lists the selection under the job's id, and returns how many messages that is.
async fn gather(app: &App, job: &Job, selection: &Selection) -> Result<i64> {
    let mut total = 0;
    let mut after = Cursor::START;
    loop {
        let piece = Arc::new(app.store.select_for_job(selection, job.action, after).await?);
        let Some(last) = piece.last() else { return Ok(total) };
        after = Cursor { at: last.enqueued_at, seq: last.seq };
        total += piece.len() as i64;
        let job_id = job.job_id.clone();
        app.store.write(move |tx| async move { tx.extend_list(&job_id, &piece).await }).await?;
    }
}

pub(super) fn new_job(audit: &NewAudit, action: JobAction, terms: JobTerms, now: Timestamp) -> Job {
    // A skip has no outcome to wait for.
    let trial_size = terms.trial_size.filter(|_| action == JobAction::Resubmit);
    Job {
        job_id: new_id(),
        action,
        state: if trial_size.is_some() { JobState::Trial } else { JobState::Running },
        stop_reason: None,
        total: 0,
        done: 0,
        moved_on: 0,
        succeeded: 0,
        failed_again: 0,
        strikes: 0,
        reason: terms.reason,
        rate_per_second: terms.rate_per_second,
        trial_size,
        failure_group_id: None,
        started_by: audit.actor.clone(),
        user_id: None,
        client: audit.client.clone(),
        created_at: now,
        next_at: now,
    }
}

async fn check_room(db: &Db) -> Result<()> {
    if db.active_jobs().await?.len() >= MAX_ACTIVE {
        let detail = format!("{MAX_ACTIVE} jobs are running. Wait for one, or cancel one.");
        return Err(Error::conflict("too_many_jobs", detail));
    }
    Ok(())
}

pub(super) async fn insert(tx: &Tx, job: &Job, audit: NewAudit) -> Result<()> {
    check_room(tx).await?;
    tx.insert_job(job).await?;
    tx.audit(audit.saying(format!("Started job {} to {} {} messages", job.job_id, job.action, job.total))).await
}

fn no_such_job() -> Error {
    Error::not_found("job_not_found", "There is no such job. Check its id; old jobs are deleted.")
}

pub async fn find(app: &App, id: &str) -> Result<Job> {
    app.store.job(id).await?.ok_or_else(no_such_job)
}

/// What is done stays done. A job that has ended stays as it is.
pub async fn cancel(app: &App, operator: &Operator, id: &str) -> Result<Job> {
    let (audit, id) = (operator.authorize(app, Action::CancelJob).await?, id.to_owned());
    app.store
        .write(move |tx| async move {
            let mut job = tx.lock_job(&id).await?.ok_or_else(no_such_job)?;
            if job.state.is_active() {
                job.state = JobState::Cancelled;
                tx.save_job_state(&job).await?;
                tx.audit(audit.saying(format!("Cancelled job {id} after {} of {}", job.done, job.total))).await?;
            }
            Ok(job)
        })
        .await
}
