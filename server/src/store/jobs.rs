use weir_model::{Job, JobAction, JobPreview, Status, Timestamp};

use super::db::Binder;
use super::messages::COLUMNS;
use super::{Db, Tx};
use crate::error::Result;

/// The messages that a job is about.
#[derive(Clone, Debug)]
pub enum Selection {
    /// A group's open failures, except those that failed after `as_of`.
    Group { id: String, as_of: Timestamp },
    /// Messages by their current ids.
    Messages(Vec<String>),
    /// All that one endpoint has of one event type.
    Backlog { endpoint: String, event_type: String },
}

const UNRESOLVED: &[Status] =
    &[Status::Failed, Status::DeadLettered, Status::Pending, Status::Deferred, Status::Processing];

impl Db {
    /// A `FROM` and a `WHERE`.
    fn selected<'a>(&self, selection: &'a Selection, action: JobAction, binder: &mut Binder<'a>) -> String {
        let (index, test) = match selection {
            Selection::Group { id, as_of } => (
                "messages_by_group",
                format!("group_id = {} AND updated_at <= {}", binder.bind(id), binder.bind(as_of)),
            ),
            Selection::Messages(ids) => ("messages_by_id", format!("TRUE{}", binder.and_in("message_id", ids))),
            Selection::Backlog { endpoint, event_type } => (
                "messages_by_total",
                format!("endpoint_id = {} AND event_type_id = {}", binder.bind(endpoint), binder.bind(event_type)),
            ),
        };
        let statuses = match (selection, action) {
            (Selection::Backlog { .. }, _) => UNRESOLVED,
            (_, JobAction::Skip) => Status::SKIPPABLE,
            (_, JobAction::Resubmit) => Status::FAILURES,
        };
        let statuses = binder.and_in("status", statuses);
        format!("FROM messages {} WHERE {test}{statuses}", self.using(index))
    }

    pub async fn preview_job(&self, selection: &Selection, action: JobAction, as_of: Timestamp) -> Result<JobPreview> {
        let mut binder = Binder::default();
        let selected = self.selected(selection, action, &mut binder);
        let sample = format!("SELECT {COLUMNS} {selected} ORDER BY enqueued_at, seq LIMIT 10");
        let (total, waiting) = match selection {
            Selection::Group { id, .. } => self.group(id).await?.map(|group| (group.count, group.waiting)),
            _ => {
                self.first(&format!("SELECT count(*), CAST(coalesce(sum(behind), 0) AS BIGINT) {selected}"), &binder.0)
                    .await?
            }
        }
        .unwrap_or_default();
        Ok(JobPreview { total, waiting, sample: self.all(&sample, &binder.0).await?, as_of })
    }

    pub async fn job(&self, id: &str) -> Result<Option<Job>> {
        self.first("SELECT * FROM jobs WHERE id = $1", &[&id]).await
    }

    pub async fn latest_jobs(&self, limit: i64) -> Result<Vec<Job>> {
        self.all("SELECT * FROM jobs ORDER BY created_at DESC LIMIT $1", &[&limit]).await
    }

    pub async fn active_jobs(&self) -> Result<Vec<Job>> {
        self.all("SELECT * FROM jobs WHERE state IN ('trial', 'running') ORDER BY created_at", &[]).await
    }

    /// How many of a job's resubmits have no outcome yet.
    pub async fn outcomes_awaited(&self, job_id: &str) -> Result<i64> {
        self.count("SELECT count(*) FROM messages WHERE job_id = $1", &[&job_id]).await
    }
}

impl Tx {
    /// Stores a job with its messages, and returns how many those are.
    pub async fn insert_job(&self, job: &Job, selection: &Selection) -> Result<i64> {
        let mut binder = Binder(vec![&job.job_id]);
        let selected = self.selected(selection, job.action, &mut binder);
        let id = if matches!(selection, Selection::Backlog { .. }) { "NULL" } else { "message_id" };
        let items = format!("INSERT INTO job_items (job_id, message_seq, message_id) SELECT $1, seq, {id} {selected}");
        let total = self.execute(&items, &binder.0).await?;

        let sql =
            "INSERT INTO jobs (id, action, state, total, reason, rate_per_second, trial_size, group_id, actor, client,
            created_at, next_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $11)";
        let Job { job_id, action, state, reason, rate_per_second: rate, trial_size: trial, client, created_at, .. } =
            job;
        let (group, actor) = (&job.failure_group_id, &job.started_by);
        self.execute(sql, &[job_id, action, state, &total, reason, rate, trial, group, actor, client, created_at])
            .await?;
        self.note_job_change();
        Ok(total)
    }

    pub async fn lock_job(&self, id: &str) -> Result<Option<Job>> {
        self.first(&format!("SELECT * FROM jobs WHERE id = $1 {}", self.for_update()), &[&id]).await
    }

    /// Removes the job's next messages from its list, and returns each one's `seq` and id.
    /// Skips go newest first, so that skipping a message never sets free one that is still to be skipped.
    pub async fn take_job_items(&self, job: &Job, limit: i64) -> Result<Vec<(i64, Option<String>)>> {
        let order = if job.action == JobAction::Skip { "DESC" } else { "ASC" };
        let sql = format!(
            "SELECT message_seq, message_id FROM job_items WHERE job_id = $1 ORDER BY message_seq {order} LIMIT $2"
        );
        let items: Vec<(i64, Option<String>)> = self.all(&sql, &[&job.job_id, &limit]).await?;
        if let (Some((first, _)), Some((last, _))) = (items.first(), items.last()) {
            let sql = "DELETE FROM job_items WHERE job_id = $1 AND message_seq BETWEEN $2 AND $3";
            self.execute(sql, &[&job.job_id, first.min(last), first.max(last)]).await?;
        }
        Ok(items)
    }

    pub async fn save_job_progress(&self, job: &Job) -> Result<()> {
        let sql = "UPDATE jobs SET state = $2, done = $3, moved_on = $4, next_at = $5 WHERE id = $1";
        self.execute(sql, &[&job.job_id, &job.state, &job.done, &job.moved_on, &job.next_at]).await?;
        if !job.state.is_active() {
            self.execute("DELETE FROM job_items WHERE job_id = $1", &[&job.job_id]).await?;
        }
        self.note_job_change();
        Ok(())
    }

    /// `completed` is `None` when the message was skipped before it had an outcome.
    pub async fn note_job_outcome(&self, id: &str, completed: Option<bool>) -> Result<()> {
        if let Some(completed) = completed {
            let change = if completed {
                "succeeded = succeeded + 1, strikes = CASE WHEN strikes > 0 THEN strikes - 1 ELSE 0 END"
            } else {
                "failed_again = failed_again + 1, strikes = strikes + 1"
            };
            self.execute(&format!("UPDATE jobs SET {change} WHERE id = $1"), &[&id]).await?;
        }
        self.note_job_change();
        Ok(())
    }

    fn note_job_change(&self) {
        let changes = &mut self.effects().changes;
        (changes.jobs, changes.visible) = (true, true);
    }
}
