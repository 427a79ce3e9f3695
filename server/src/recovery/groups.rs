//! Open failures, gathered by endpoint and cause.

use weir_model::{FailureGroup, FailureGroupPage};

use super::Paging;
use crate::app::App;
use crate::error::{Error, Result};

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
