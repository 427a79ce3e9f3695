//! The messages that a job is about. Its list is gathered, used up and thrown away a piece at a time.

use weir_model::{Job, JobAction, JobPreview, Message, Selection, Status, Timestamp};

use super::dialect::json;
use super::messages::COLUMNS;
use super::record::record;
use super::value::Binder;
use super::{Current, Cursor, Db, Tx, Withdrawal};
use crate::error::Result;

const PIECE: i64 = 2_000;
/// A list whose job has not started by then belongs to a process that died while gathering it.
const GATHERED_WITHIN_SECONDS: i64 = Timestamp::DAY;

#[derive(Clone)]
pub struct Selected {
    pub seq: i64,
    pub enqueued_at: Timestamp,
    pub message_id: String,
}

record!(Selected { seq, enqueued_at, message_id });

/// An item of a job's list. Its event is null if the message has been deleted.
pub struct Listed {
    pub seq: i64,
    pub event_id: Option<String>,
    pub message_id: Option<String>,
}

record!(Listed { seq, event_id, message_id });

#[derive(Default)]
struct SelectionSize {
    total: i64,
    waiting: i64,
}

record!(SelectionSize { total, waiting });

/// What all of a selection's messages have in common.
#[derive(Default)]
pub struct Shared {
    pub endpoint_id: Option<String>,
    pub group_id: Option<String>,
}

record!(Shared { endpoint_id, group_id });

impl Db {
    /// A `FROM` and a `WHERE`.
    fn selected<'a>(
        &self,
        selection: &'a Selection,
        action: JobAction,
        as_of: &'a Timestamp,
        binder: &mut Binder<'a>,
    ) -> String {
        let source = match selection {
            Selection::Group { id, .. } => format!(
                "{} WHERE m.group_id = {} AND m.updated_at <= {}",
                self.using("messages_by_group"),
                binder.bind(id),
                binder.bind(as_of)
            ),
            Selection::Messages(ids) => {
                format!("{} WHERE TRUE{}", self.using("messages_by_id"), binder.and_in("m.message_id", ids))
            }
        };
        let statuses = match action {
            JobAction::Skip => Status::SKIPPABLE,
            JobAction::Resubmit => Status::FAILURES,
        };
        format!("FROM messages m {source}{}", binder.and_in("m.status", statuses))
    }

    pub async fn preview_job(&self, selection: &Selection, action: JobAction, as_of: Timestamp) -> Result<JobPreview> {
        let mut binder = Binder::default();
        let selected = format!("SELECT {COLUMNS} {}", self.selected(selection, action, &as_of, &mut binder));
        let sql = format!(
            "SELECT count(*) AS total, CAST(coalesce(sum(behind), 0) AS BIGINT) AS waiting FROM ({selected}) AS selected"
        );
        let SelectionSize { total, waiting } = self.first(&sql, &binder.0).await?.unwrap_or_default();
        let shown = match selection {
            Selection::Group { .. } => 10,
            Selection::Messages(ids) => ids.len(),
        };
        let sample: Vec<Message> =
            self.all(&format!("{selected} ORDER BY m.enqueued_at, m.seq LIMIT {shown}"), &binder.0).await?;
        Ok(JobPreview { total, waiting, rivals: self.jobs_listing(&sample).await?, sample, as_of })
    }

    /// The running jobs that have any of these still to do.
    pub async fn jobs_listing(&self, messages: &[Message]) -> Result<Vec<Job>> {
        let sql = format!(
            "SELECT * FROM jobs WHERE state IN ('trial', 'running')
                AND EXISTS (SELECT 1 FROM job_items WHERE job_id = jobs.id AND message_seq {}) ORDER BY created_at",
            self.among_listed()
        );
        self.all(&sql, &[&json(messages.iter().map(|message| [message.seq]))?]).await
    }

    pub async fn shared_by(&self, selection: &Selection, action: JobAction, as_of: Timestamp) -> Result<Shared> {
        let mut binder = Binder::default();
        let sql = format!(
            "SELECT CASE WHEN min(endpoint_id) = max(endpoint_id) THEN min(endpoint_id) END AS endpoint_id,
                CASE WHEN min(group_id) = max(group_id) AND count(group_id) = count(*) THEN min(group_id) END AS group_id {}",
            self.selected(selection, action, &as_of, &mut binder)
        );
        Ok(self.first(&sql, &binder.0).await?.unwrap_or_default())
    }

    /// The next piece of a selection, newest first.
    pub async fn select_for_job(
        &self,
        selection: &Selection,
        action: JobAction,
        as_of: Timestamp,
        after: Cursor,
    ) -> Result<Vec<Selected>> {
        let mut binder = Binder(vec![&after.at, &after.seq]);
        let sql = format!(
            "SELECT seq, enqueued_at, message_id {} AND (enqueued_at, seq) < ($1, $2) ORDER BY enqueued_at DESC, seq DESC LIMIT {PIECE}",
            self.selected(selection, action, &as_of, &mut binder)
        );
        self.all(&sql, &binder.0).await
    }

    /// Skips go newest first, so that skipping a message never sets free one that is still to be skipped.
    pub async fn next_listed(&self, job_id: &str, action: JobAction, limit: i64) -> Result<Vec<Listed>> {
        let order = if action == JobAction::Skip { "DESC" } else { "ASC" };
        let sql = format!(
            "SELECT message_seq AS seq, (SELECT event_id FROM messages WHERE seq = message_seq) AS event_id, message_id
             FROM job_items WHERE job_id = $1 ORDER BY message_seq {order} LIMIT {limit}"
        );
        self.all(&sql, &[&job_id]).await
    }

    /// Some of what is left of a withdrawal, in this status.
    pub async fn withdrawn(&self, withdrawal: &Withdrawal, status: Status, limit: i64) -> Result<Vec<Current>> {
        let sql = format!(
            "SELECT event_id, message_id, endpoint_id FROM messages {} WHERE endpoint_id = $1 AND event_type_id = $2
                AND status = $3 AND seq <= $4 ORDER BY enqueued_at, seq LIMIT {limit}",
            self.using("messages_by_total")
        );
        self.all(&sql, &[&withdrawal.endpoint_id, &withdrawal.event_type_id, &status, &withdrawal.last_seq]).await
    }

    /// Whether any of a withdrawal is unresolved. It is one statement, so that none is missed between two statuses.
    pub async fn has_withdrawn(&self, withdrawal: &Withdrawal) -> Result<bool> {
        let sql = format!(
            "SELECT count(*) FROM (SELECT 1 FROM messages {} WHERE endpoint_id = $1 AND event_type_id = $2 AND seq <= $3
                AND status IN ('deferred', 'pending', 'processing', 'failed', 'deadLettered') LIMIT 1) AS unresolved",
            self.using("messages_by_total")
        );
        Ok(self.count(&sql, &[&withdrawal.endpoint_id, &withdrawal.event_type_id, &withdrawal.last_seq]).await? > 0)
    }

    pub async fn discarded_list(&self, now: Timestamp) -> Result<Option<String>> {
        self.scalar("SELECT min(job_id) FROM loose_job_lists WHERE discard_at <= $1", &[&now]).await
    }
}

impl Tx {
    /// Adds to the list of a job that has not started yet.
    pub async fn extend_list(&self, job_id: &str, piece: &[Selected]) -> Result<()> {
        self.discard_list(job_id, self.now().plus_seconds(GATHERED_WITHIN_SECONDS)).await?;
        let sql = format!(
            "INSERT INTO job_items (job_id, message_seq, message_id) SELECT $2, CAST(value->>0 AS BIGINT), value->>1 FROM {}",
            self.json_rows()
        );
        self.execute(&sql, &[&json(piece.iter().map(|it| (it.seq, &it.message_id)))?, &job_id]).await.map(drop)
    }

    pub(super) async fn forget_loose_list(&self, job_id: &str) -> Result<()> {
        self.execute("DELETE FROM loose_job_lists WHERE job_id = $1", &[&job_id]).await.map(drop)
    }

    pub(super) async fn discard_list(&self, job_id: &str, at: Timestamp) -> Result<()> {
        let sql = "INSERT INTO loose_job_lists (job_id, discard_at) VALUES ($1, $2) ON CONFLICT (job_id) DO UPDATE SET discard_at = $2";
        self.execute(sql, &[&job_id, &at]).await.map(drop)
    }

    /// Deletes one piece of a list that has been discarded.
    pub async fn delete_from_list(&self, job_id: &str) -> Result<()> {
        let piece = self
            .among(&format!("SELECT message_seq FROM job_items WHERE job_id = $1 ORDER BY message_seq LIMIT {PIECE}"));
        if self.execute(&format!("DELETE FROM job_items WHERE job_id = $1 AND message_seq {piece}"), &[&job_id]).await?
            < PIECE
        {
            self.forget_loose_list(job_id).await?;
        }
        Ok(())
    }
}
