use weir_model::{Job, JobState, Timestamp};

use super::record::record;
use super::{Db, Tx};
use crate::error::Result;

/// A job, with what only its runner needs.
#[derive(Clone)]
pub struct StoredJob {
    pub job: Job,
    /// The user whose right it runs on. `None` for a job that needs nobody's.
    pub user_id: Option<String>,
    /// The application that started it, if a token did.
    pub client: Option<String>,
}

record!(StoredJob { job: nested, user_id, client });

pub struct ActiveJob {
    pub stored: StoredJob,
    /// Rises with each failure and falls with each success, so it follows the recent outcomes.
    pub strikes: i64,
    /// When its rate allows the next message.
    pub next_at: Timestamp,
    /// How many of a trial's resubmits have no outcome yet.
    pub awaited: i64,
}

record!(ActiveJob { stored: nested, strikes, next_at, awaited });

record!(Job {
    job_id: "id",
    action,
    state,
    stop_reason,
    total,
    done,
    moved_on,
    succeeded,
    failed_again,
    reason,
    rate_per_second,
    trial_size,
    failure_group_id: "group_id",
    started_by: "actor",
    created_at,
});

impl Db {
    pub async fn job(&self, id: &str) -> Result<Option<Job>> {
        self.first("SELECT * FROM jobs WHERE id = $1", &[&id]).await
    }

    pub async fn latest_jobs(&self, limit: i64) -> Result<Vec<Job>> {
        self.all("SELECT * FROM jobs ORDER BY created_at DESC LIMIT $1", &[&limit]).await
    }

    pub async fn active_jobs(&self) -> Result<Vec<ActiveJob>> {
        let sql = "SELECT jobs.*, CASE WHEN state = 'trial' THEN (SELECT count(*) FROM messages WHERE job_id = jobs.id) ELSE 0 END
            AS awaited FROM jobs WHERE state IN ('trial', 'running') ORDER BY created_at";
        self.all(sql, &[]).await
    }
}

impl Tx {
    /// The job takes over the list that was gathered under its id.
    pub async fn insert_job(&self, StoredJob { job, user_id, client }: &StoredJob) -> Result<()> {
        let sql =
            "INSERT INTO jobs (id, action, state, total, reason, rate_per_second, trial_size, group_id, actor, user_id,
            client, created_at, next_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $12)";
        self.execute(
            sql,
            &[
                &job.job_id,
                &job.action,
                &job.state,
                &job.total,
                &job.reason,
                &job.rate_per_second,
                &job.trial_size,
                &job.failure_group_id,
                &job.started_by,
                user_id,
                client,
                &job.created_at,
            ],
        )
        .await?;
        self.forget_loose_list(&job.job_id).await?;
        self.note_job_change();
        Ok(())
    }

    pub async fn lock_job(&self, id: &str) -> Result<Option<Job>> {
        self.first(&format!("SELECT * FROM jobs WHERE id = $1 {}", self.for_update()), &[&id]).await
    }

    /// Stores a locked job's new state.
    pub async fn save_job_state(&self, job: &Job) -> Result<()> {
        let sql = "UPDATE jobs SET state = $2, stop_reason = $3, total = $4, done = $5, moved_on = $6 WHERE id = $1";
        self.execute(sql, &[&job.job_id, &job.state, &job.stop_reason, &job.total, &job.done, &job.moved_on]).await?;
        if !job.state.is_active() {
            self.discard_list(&job.job_id, self.now()).await?;
            self.end_withdrawal(&job.job_id, job.state == JobState::Completed).await?;
        }
        self.note_job_change();
        Ok(())
    }

    fn note_job_change(&self) {
        let mut changes = self.changes();
        changes.jobs = true;
        changes.visible = true;
    }
}
