//! Open failures, gathered by endpoint and cause.

use weir_model::{FailureGroup, FailureGroupPage};

use super::{Pager, Paging, filters};
use crate::error::{Error, Result};
use crate::rights::{Authorized, to};
use crate::secret::SigningKey;
use crate::store::{Db, GroupCursor, Store};

pub struct Groups {
    store: Store,
    pager: Pager,
}

impl Groups {
    pub fn new(store: Store, signing_key: SigningKey) -> Self {
        Self { store, pager: Pager::new(signing_key, "groups") }
    }

    /// Those that hold up the most messages come first.
    pub async fn list(
        &self,
        _: &Authorized<to::View>,
        endpoint: Option<&str>,
        paging: &Paging,
    ) -> Result<FailureGroupPage> {
        let endpoint = filters::endpoint(&self.store, endpoint.map(str::to_owned));
        let endpoint = endpoint.as_deref();
        let after = self.pager.key(paging)?.map(|(weight, id)| GroupCursor { weight, id });
        let mut groups = self.store.open_groups(endpoint, after.as_ref(), paging.rows_to_read()?).await?;
        let continuation_token =
            self.pager.finish(paging, &mut groups, |last| (last.count + last.waiting, last.id.clone()));
        self.store.fill_trends(&mut groups, self.store.now()).await?;
        Ok(FailureGroupPage { groups, continuation_token })
    }

    pub async fn count(&self, _: &Authorized<to::View>, endpoint: Option<&str>) -> Result<i64> {
        self.store.open_group_count(endpoint).await
    }

    /// Those that were merged into it, and the parts that it was split into.
    pub async fn related(&self, _: &Authorized<to::View>, id: &str) -> Result<Vec<FailureGroup>> {
        self.store.related_groups(id, 100).await
    }

    pub async fn find(&self, _: &Authorized<to::View>, id: &str) -> Result<FailureGroup> {
        let mut group = find_group(&self.store, id).await?;
        self.store.fill_trends(std::slice::from_mut(&mut group), self.store.now()).await?;
        Ok(group)
    }
}

pub(super) async fn find_group(db: &Db, id: &str) -> Result<FailureGroup> {
    let detail = "There is no such failure group. List the groups to find its id.";
    db.group(id).await?.ok_or_else(|| Error::not_found("group_not_found", detail))
}
