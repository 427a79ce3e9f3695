//! How the defences stand, and whether everyone must have a second factor.

use std::sync::Arc;

use weir_model::{SecurityReport, Timestamp};

use super::Users;
use crate::error::Result;
use crate::limits::Limits;
use crate::rights::{Authorized, to};
use crate::store::{Directory, Store};

const SECOND_FACTOR_REQUIRED: &str = "second_factor.required";

pub struct Security {
    store: Store,
    limits: Arc<Limits>,
    users: Arc<Users>,
}

impl Security {
    pub fn new(store: Store, limits: Arc<Limits>, users: Arc<Users>) -> Self {
        Self { store, limits, users }
    }

    pub async fn report(&self, by: &Authorized<to::ViewAdministration>) -> Result<SecurityReport> {
        let mut locked_accounts = self.users.list(by).await?;
        locked_accounts.retain(|user| user.locked_until.is_some());
        Ok(SecurityReport {
            limits: self.limits.report(by),
            require_second_factor: requires_second_factor(&self.store.directory()),
            locked_accounts,
            failing_addresses: self.store.failing_addresses(self.store.now().plus_seconds(-Timestamp::DAY)).await?,
        })
    }

    pub async fn require_second_factor(&self, by: &Authorized<to::ManageSettings>, required: bool) -> Result<()> {
        let comment = if required { "Required a second factor of everyone" } else { "Made the second factor optional" };
        let audit = by.audit().saying(comment);
        self.store
            .write(move |tx| async move {
                tx.set_option(SECOND_FACTOR_REQUIRED, &required.to_string()).await?;
                tx.audit(audit).await
            })
            .await
    }
}

pub(super) fn requires_second_factor(directory: &Directory) -> bool {
    directory.options.get(SECOND_FACTOR_REQUIRED).unwrap_or(false)
}
