//! Open failures, gathered by endpoint and cause.

use weir_model::{FailureGroup, FailureGroupPage, Timestamp};

use super::attempts::Failure;
use super::{Paging, new_id, pattern};
use crate::app::App;
use crate::error::{Error, Result};
use crate::secret;
use crate::store::Tx;

/// A cause that comes back after this long without a failure is news again.
const QUIET_SECONDS: i64 = Timestamp::DAY;

/// Returns the id of the failure's group.
pub(super) async fn join(app: &App, tx: &Tx, endpoint: &str, failure: &Failure) -> Result<String> {
    let mut id = secret::hash(&format!("{endpoint} {}", failure.pattern));
    id.truncate(20);
    let announces = app.settings.webhook.is_some();
    let earlier = if announces { tx.group(&id).await? } else { None };
    let has_returned =
        earlier.is_some_and(|group| group.count == 0 && tx.now().seconds_since(group.last_seen) >= QUIET_SECONDS);
    let is_new = tx.note_failure(&id, endpoint, &failure.pattern, &pattern::headline(&failure.text)).await?;
    if announces && (is_new || has_returned) && !tx.queue_announcement(&format!("msg_{}", new_id()), &id).await? {
        tracing::warn!(group = id, "too many webhook calls are waiting, so this failure group is not announced");
    }
    Ok(id)
}

/// Those that hold up the most messages come first.
pub async fn list(app: &App, paging: &Paging) -> Result<FailureGroupPage> {
    let mut groups = app.store.open_groups(paging.key(app, "groups")?.as_ref(), paging.rows_to_read()?).await?;
    let continuation_token =
        paging.finish(app, "groups", &mut groups, |last| (last.count + last.waiting, last.id.clone()));
    app.store.fill_trends(&mut groups, app.now()).await?;
    Ok(FailureGroupPage { groups, continuation_token })
}

pub async fn find(app: &App, id: &str) -> Result<FailureGroup> {
    let missing =
        || Error::not_found("group_not_found", "There is no such failure group. List the groups to find its id.");
    let mut group = app.store.group(id).await?.ok_or_else(missing)?;
    app.store.fill_trends(std::slice::from_mut(&mut group), app.now()).await?;
    Ok(group)
}
