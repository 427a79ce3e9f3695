//! Finding what people and assistants did.

use weir_model::{AuditFilter, AuditPage};

use super::{Pager, Paging};
use crate::error::Result;
use crate::rights::{Authorized, to};
use crate::secret::SigningKey;
use crate::store::Store;

pub struct Audits {
    store: Store,
    pager: Pager,
}

impl Audits {
    pub fn new(store: Store, signing_key: SigningKey) -> Self {
        Self { store, pager: Pager::new(signing_key, "audits") }
    }

    pub async fn search(
        &self,
        _: &Authorized<to::View>,
        mut filter: AuditFilter,
        paging: &Paging,
    ) -> Result<AuditPage> {
        for field in [&mut filter.event_id, &mut filter.endpoint_id, &mut filter.auditor_name] {
            field.take_if(|value| value.is_empty());
        }
        let mut audits = self.store.audits(&filter, self.pager.cursor(paging)?, paging.rows_to_read()?).await?;
        let continuation_token = self.pager.finish(paging, &mut audits, |last| (last.audit_timestamp.0, last.seq));
        Ok(AuditPage { audits, continuation_token })
    }
}
