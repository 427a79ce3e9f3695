//! The three ways in which an attempt ends: it completes, it fails, or its lease runs out.

use weir_model::{ErrorContent, HistoryKind, RetryPolicy, Status, Timestamp};

use super::words::Words;
use super::{groups, new_id, pattern};
use crate::app::App;
use crate::error::Result;
use crate::store::{NewHistory, Record, Tx};
use crate::text::{cut, cut_middle};

const MAX_ERROR_TEXT: usize = 16 * 1024;
const MAX_LAPSES: i64 = 5;
const SWEEP_BATCH: i64 = 100;

#[derive(Clone)]
pub(super) struct Failure {
    pub error_type: Option<String>,
    pub text: String,
    pub pattern: String,
}

impl Failure {
    pub fn new(error_type: Option<&str>, text: &str) -> Self {
        let error_type = error_type.map(str::trim).filter(|name| !name.is_empty()).map(|name| cut(name, 200));
        let text = cut_middle(text, MAX_ERROR_TEXT);
        Self { pattern: pattern::of(error_type.as_deref(), &text), error_type, text }
    }

    fn content(&self) -> ErrorContent {
        ErrorContent { error_text: Some(self.text.clone()), error_type: self.error_type.clone() }
    }
}

pub(super) async fn complete(tx: &Tx, before: Record, result: Option<&str>) -> Result<()> {
    let mut after = end_attempt(tx, &before, true).await?;
    (after.message.status, after.message.error_content) = (Status::Completed, ErrorContent::default());
    // Without a result, the message's own row says all that there is to say.
    if result.is_some() {
        let entry = NewHistory { actor: &before.message.endpoint_id, comment: result, ..NewHistory::default() };
        tx.add_history(&before.message, HistoryKind::Completed, entry).await?;
    }
    tx.save(&before, after).await.map(drop)
}

pub(super) async fn fail(app: &App, tx: &Tx, before: Record, failure: &Failure) -> Result<()> {
    let message = &before.message;
    let (error_type, error_text) = (failure.error_type.as_deref(), Some(&*failure.text));
    let entry = NewHistory { actor: &message.endpoint_id, error_type, error_text, comment: None };
    tx.add_history(message, HistoryKind::Failed, entry).await?;

    let mut after = end_attempt(tx, &before, false).await?;
    after.failures += 1;
    after.message.error_content = failure.content();
    let policy = app.store.directory().endpoints.get(&message.endpoint_id).map(|endpoint| endpoint.retry_policy);
    match policy.filter(|policy| after.failures < policy.max_attempts) {
        Some(policy) => {
            (after.message.status, after.message.message_id) = (Status::Pending, new_id());
            after.message.due_at = Some(Timestamp(tx.now().0 + backoff_ms(policy, after.failures)));
        }
        None => {
            after.message.status = Status::Failed;
            after.message.failure_group_id = Some(groups::join(app, tx, &message.endpoint_id, failure).await?);
        }
    }
    index_with_error(tx, &after).await?;
    tx.save(&before, after).await.map(drop)
}

/// Between half and all of the doubled delay, so that messages which failed together come back apart.
fn backoff_ms(policy: RetryPolicy, failures: i64) -> i64 {
    let seconds = (policy.backoff_seconds << (failures - 1).min(20)).min(policy.max_backoff_seconds);
    fastrand::i64(seconds * 500..=seconds * 1000)
}

async fn lapse(app: &App, tx: &Tx, before: Record) -> Result<()> {
    let endpoint = &before.message.endpoint_id;
    tx.add_history(&before.message, HistoryKind::LeaseExpired, NewHistory { actor: endpoint, ..NewHistory::default() })
        .await?;
    if before.lapses + 1 < MAX_LAPSES {
        let mut after = Record { lapses: before.lapses + 1, ..before.clone() };
        (after.message.status, after.message.message_id, after.message.due_at) = (Status::Pending, new_id(), None);
        return tx.save(&before, after).await.map(drop);
    }
    let failure =
        Failure::new(Some("LeaseExpired"), "Five leases in a row ran out before the agent settled the message.");
    let mut after = end_attempt(tx, &before, false).await?;
    (after.message.status, after.message.error_content) = (Status::DeadLettered, failure.content());
    after.message.failure_group_id = Some(groups::join(app, tx, endpoint, &failure).await?);
    index_with_error(tx, &after).await?;
    tx.save(&before, after).await.map(drop)
}

/// Tells the charts how the attempt ended, and the group and job that were waiting to hear.
async fn end_attempt(tx: &Tx, before: &Record, completed: bool) -> Result<Record> {
    let mut after = Record { lapses: 0, ..before.clone() };
    after.message.due_at = None;
    tx.note_outcome(&before.message, completed);
    if let Some(group) = after.resubmitted_from.take() {
        tx.note_resubmit_outcome(&group, completed);
    }
    if let Some(job) = after.job_id.take() {
        tx.note_job_outcome(&job, Some(completed)).await?;
    }
    Ok(after)
}

async fn index_with_error(tx: &Tx, Record { message, .. }: &Record) -> Result<()> {
    let payload = serde_json::from_str(&tx.payload(message.seq).await?).unwrap_or_default();
    let mut words = Words::of_message(&message.session_id, &payload);
    let ErrorContent { error_text, error_type } = &message.error_content;
    error_text.iter().chain(error_type).for_each(|text| words.add_label(text));
    tx.index_words(message.seq, &words.into_text());
    Ok(())
}

/// Ends the leases and retry delays that have run out. It reads nothing unless one has.
pub async fn sweep_due(app: &App) -> Result<()> {
    let signals = app.store.signals();
    while signals.take_due(app.now()) {
        let next = sweep_batch(app).await.inspect_err(|_| signals.note_due(app.now()))?;
        next.into_iter().for_each(|next| signals.note_due(next));
    }
    Ok(())
}

async fn sweep_batch(app: &App) -> Result<Option<Timestamp>> {
    let own_app = app.clone();
    app.store
        .write(move |tx| async move {
            tx.lock_all_sessions().await?;
            for before in tx.lock_due(SWEEP_BATCH).await? {
                if before.message.status == Status::Processing {
                    lapse(&own_app, &tx, before).await?;
                } else {
                    let mut after = before.clone();
                    after.message.due_at = None;
                    tx.save(&before, after).await?;
                }
            }
            tx.next_due().await
        })
        .await
}
