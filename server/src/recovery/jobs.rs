//! Starting and cancelling bulk recovery. [`super::JobRunner`] does the work.

use std::sync::Arc;

use weir_model::{Job, JobAction, JobPreview, JobState, Selection, Timestamp};

use super::MAX_REASON;
use super::groups::find_group;
use crate::error::{Error, Result};
use crate::ids::new_id;
use crate::rights::{Authorized, to};
use crate::store::{Cursor, Db, NewAudit, Store, StoredJob, Tx};
use crate::text::{self, check_range};

const MAX_TICKED: usize = 200;

pub struct Jobs {
    store: Store,
}

#[derive(Clone, Debug, Default, serde::Deserialize, schemars::JsonSchema)]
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
    /// Resubmits no more while this many have no outcome yet. Absent means no limit.
    #[schemars(range(min = 1, max = 100_000))]
    pub max_in_flight: Option<i64>,
}

impl Jobs {
    pub const MAX_ACTIVE: usize = 20;

    pub fn new(store: Store) -> Self {
        Self { store }
    }

    pub async fn preview(
        &self,
        _: &Authorized<to::StartJob>,
        action: JobAction,
        selection: &Selection,
    ) -> Result<JobPreview> {
        self.check_selection(selection).await?;
        self.store.preview_job(selection, action, self.as_of(selection)).await
    }

    /// `previewed` is the number of messages that the caller was told of. The job never has more.
    pub async fn start(
        &self,
        by: &Authorized<to::StartJob>,
        action: JobAction,
        selection: &Selection,
        terms: JobTerms,
        previewed: Option<i64>,
    ) -> Result<Job> {
        let terms = terms.checked()?;
        self.check_selection(selection).await?;
        check_room(&self.store).await?;

        let audit = by.audit();
        let mut new = new_job(&audit, action, terms, self.store.now());
        new.user_id = Some(by.operator().user_id.clone());
        self.name_subject(&mut new.job, selection).await?;
        new.job.total = self.gather(&new.job, selection).await?;
        if let Some(previewed) = previewed.filter(|previewed| new.job.total > *previewed) {
            let detail = format!(
                "Nothing was done. It would touch {}, and you saw {previewed}. Look again first.",
                new.job.total
            );
            return Err(Error::conflict("changed_meanwhile", detail));
        }
        self.store.write(move |tx| async move { insert(&tx, new, audit).await }).await
    }

    /// What is done stays done. A job that has ended stays as it is.
    pub async fn cancel(&self, by: &Authorized<to::CancelJob>, id: &str) -> Result<Job> {
        let audit = by.audit();
        let id = id.to_owned();
        self.store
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

    fn as_of(&self, selection: &Selection) -> Timestamp {
        match selection {
            Selection::Group { as_of: Some(as_of), .. } => *as_of,
            _ => self.store.now(),
        }
    }

    async fn check_selection(&self, selection: &Selection) -> Result<()> {
        match selection {
            Selection::Group { id, .. } => find_group(&self.store, id).await.map(drop),
            Selection::Messages(ids) => {
                check_range("The number of ticked messages", ids.len(), 1..=MAX_TICKED).map(drop)
            }
        }
    }

    /// Gives the job the endpoint and the cause that its messages share.
    async fn name_subject(&self, job: &mut Job, selection: &Selection) -> Result<()> {
        match selection {
            Selection::Group { id, .. } => job.failure_group_id = Some(id.clone()),
            Selection::Messages(_) => {
                let shared = self.store.shared_by(selection, job.action, self.as_of(selection)).await?;
                job.endpoint_id = shared.endpoint_id;
                job.failure_group_id = shared.group_id;
            }
        }
        if let Some(id) = &job.failure_group_id {
            let group = find_group(&self.store, id).await?;
            job.cause = Some(group.name());
            job.endpoint_id = Some(group.endpoint_id);
        }
        Ok(())
    }

    /// Lists the selection under the job's id, and returns how many messages that is.
    async fn gather(&self, job: &Job, selection: &Selection) -> Result<i64> {
        let as_of = self.as_of(selection);
        let mut total = 0;
        let mut after = Cursor::START;
        loop {
            let piece = Arc::new(self.store.select_for_job(selection, job.action, as_of, after).await?);
            let Some(last) = piece.last() else { return Ok(total) };
            after = Cursor { at: last.enqueued_at, seq: last.seq };
            total += piece.len() as i64;
            let job_id = job.job_id.clone();
            self.store.write(move |tx| async move { tx.extend_list(&job_id, &piece).await }).await?;
        }
    }
}

impl JobTerms {
    fn checked(self) -> Result<Self> {
        let reason = text::required("reason", &self.reason, MAX_REASON)?;
        if let Some(rate) = self.rate_per_second {
            check_range("ratePerSecond", rate, 0.01..=100_000.0)?;
        }
        if let Some(size) = self.trial_size {
            check_range("trialSize", size, 1..=1_000)?;
        }
        if let Some(most) = self.max_in_flight {
            check_range("maxInFlight", most, 1..=100_000)?;
        }
        Ok(Self { reason, ..self })
    }
}

/// It has no messages yet, and runs on nobody's right.
pub(super) fn new_job(audit: &NewAudit, action: JobAction, terms: JobTerms, now: Timestamp) -> StoredJob {
    // A skip has no outcome to wait for.
    let trial_size = terms.trial_size.filter(|_| action == JobAction::Resubmit);
    let max_in_flight = terms.max_in_flight.filter(|_| action == JobAction::Resubmit);
    let job = Job {
        job_id: new_id(),
        action,
        state: if trial_size.is_some() { JobState::Trial } else { JobState::Running },
        stop_reason: None,
        total: 0,
        done: 0,
        moved_on: 0,
        in_flight: 0,
        succeeded: 0,
        failed_again: 0,
        failed_otherwise: 0,
        reason: terms.reason,
        rate_per_second: terms.rate_per_second,
        trial_size,
        max_in_flight,
        failure_group_id: None,
        cause: None,
        endpoint_id: None,
        started_by: audit.actor.clone(),
        created_at: now,
    };
    StoredJob { job, user_id: None, client: audit.client.clone() }
}

pub(super) async fn insert(tx: &Tx, new: StoredJob, audit: NewAudit) -> Result<Job> {
    check_room(tx).await?;
    tx.insert_job(&new).await?;
    let job = new.job;
    tx.audit(audit.saying(format!("Started job {} to {} {} messages", job.job_id, job.action, job.total))).await?;
    Ok(job)
}

async fn check_room(db: &Db) -> Result<()> {
    if db.active_jobs().await?.len() >= Jobs::MAX_ACTIVE {
        let detail = format!("{} jobs are running. Wait for one, or cancel one.", Jobs::MAX_ACTIVE);
        return Err(Error::conflict("too_many_jobs", detail));
    }
    Ok(())
}

pub(super) fn no_such_job() -> Error {
    Error::not_found("job_not_found", "There is no such job. Check its id; old jobs are deleted.")
}
