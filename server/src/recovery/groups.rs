//! Open failures, gathered by endpoint and cause.

use weir_model::{FailureGroup, FailureGroupPage, Within};

use super::{Pager, Paging, filters};
use crate::error::{Error, Result};
use crate::masks::Masks;
use crate::rights::{Authorized, Right, Target, to};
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
        by: &Authorized<to::View>,
        endpoint: Option<&str>,
        paging: &Paging,
    ) -> Result<FailureGroupPage> {
        let after = self.pager.key(paging)?.map(|(weight, id)| GroupCursor { weight, id });
        let mut groups =
            self.store.open_groups(&self.within(by, endpoint), after.as_ref(), paging.rows_to_read()?).await?;
        let continuation_token =
            self.pager.finish(paging, &mut groups, |last| (last.count + last.waiting, last.id.clone()));
        self.store.fill_trends(&mut groups, self.store.now()).await?;
        Masks::of(&self.store).groups(&mut groups).await?;
        Ok(FailureGroupPage { groups, continuation_token })
    }

    pub async fn count(&self, by: &Authorized<to::View>, endpoint: Option<&str>) -> Result<i64> {
        self.store.open_group_count(&self.within(by, endpoint)).await
    }

    /// Those that were merged into it, and the parts that it was split into.
    pub async fn related(&self, by: &Authorized<to::View>, id: &str) -> Result<Vec<FailureGroup>> {
        find_group(&self.store, by, id).await?;
        let mut related = self.store.related_groups(id, 100).await?;
        Masks::of(&self.store).groups(&mut related).await.map(|()| related)
    }

    pub async fn find(&self, by: &Authorized<to::View>, id: &str) -> Result<FailureGroup> {
        let mut group = find_group(&self.store, by, id).await?;
        self.store.fill_trends(std::slice::from_mut(&mut group), self.store.now()).await?;
        Masks::of(&self.store).group(group).await
    }

    fn within(&self, by: &Authorized<to::View>, endpoint: Option<&str>) -> Within {
        let endpoint = filters::endpoint(&self.store, endpoint.map(str::to_owned));
        by.within(&self.store.routing()).narrowed_to(endpoint.as_deref())
    }
}

/// Not masked yet.
pub(crate) async fn find_group(store: &Store, by: &Authorized<impl Right>, id: &str) -> Result<FailureGroup> {
    let group = stored_group(store, id).await?;
    by.check_at(&group.endpoint_id, Target::default(), no_such_group).await.map(|()| group)
}

pub(super) async fn stored_group(db: &Db, id: &str) -> Result<FailureGroup> {
    db.group(id).await?.ok_or_else(no_such_group)
}

fn no_such_group() -> Error {
    Error::not_found("group_not_found", "There is no such failure group. List the groups to find its id.")
}
