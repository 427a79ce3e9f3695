//! Who is calling, and the proof that they may do what they ask.

mod caller;
mod proof;
pub mod to;

pub use caller::{Agent, CONFIRMATION_REQUIRED, Caller, INSUFFICIENT_SCOPE, Operator, Via};
pub use proof::{Authorized, Grant, Right};
use weir_model::{Action, MessageRef};

use crate::error::{Error, Result};
use crate::pacer::Pacer;
use crate::store::{NewAudit, Store};
use crate::text::cut;

const DENIALS_AUDITED_A_MINUTE: u32 = 120;

/// Gives out proofs, and audits each denial.
pub struct Rights {
    store: Store,
    pacer: Pacer,
}

/// What an attempt was aimed at, as the caller named it.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    pub event_id: Option<String>,
    pub message_id: Option<String>,
    pub endpoint_id: Option<String>,
}

impl From<&MessageRef> for Target {
    fn from(at: &MessageRef) -> Self {
        Self { event_id: Some(at.event_id.clone()), message_id: Some(at.message_id.clone()), endpoint_id: None }
    }
}

impl Rights {
    pub fn new(store: Store) -> Self {
        Self { pacer: Pacer::new(store.clock().clone()), store }
    }

    pub async fn authorize<R: Right>(&self, operator: &Operator, target: Target) -> Result<Authorized<R>> {
        self.grant(operator, R::ACTION, target).await?.into_proof()
    }

    /// As [`Self::authorize`], for an action that is known only at run time, such as a route's.
    pub async fn grant(&self, operator: &Operator, action: Action, target: Target) -> Result<Grant> {
        let denial = match Grant::check(operator, action) {
            Ok(grant) if action.is_sensitive() => return operator.check_confirmed().map(|()| grant),
            Ok(grant) => return Ok(grant),
            Err(denial) => denial,
        };
        tracing::warn!(operator = operator.email, %action, "access denied");
        // Some of these routes have no budget, and a script in a loop must not fill the disk.
        if (0..DENIALS_AUDITED_A_MINUTE).any(|slot| self.pacer.is_due((&operator.user_id, slot), 60)) {
            Box::pin(self.audit_denial(operator.audit(action), target, &denial)).await?;
        }
        Err(denial)
    }

    async fn audit_denial(&self, audit: NewAudit, mut target: Target, denial: &Error) -> Result<()> {
        if let (Some(event_id), Some(message_id)) = (&target.event_id, &target.message_id) {
            target.endpoint_id = self.store.message(event_id, message_id).await?.map(|found| found.endpoint_id);
        }
        let bounded = |id: Option<String>| id.map(|id| cut(&id, 200));
        let audit = NewAudit {
            event_id: bounded(target.event_id),
            message_id: bounded(target.message_id),
            endpoint_id: bounded(target.endpoint_id),
            denied: true,
            ..audit.saying(&denial.detail)
        };
        self.store.write(move |tx| async move { tx.audit(audit).await }).await
    }
}
