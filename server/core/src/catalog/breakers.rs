//! Implements the operations on an endpoint's circuit breaker: setting it, turning it off, and probing or closing it by
//! hand.

use weir_access::rights::{Authorized, to};
use weir_common::error::{Code, Error, Result};
use weir_common::precondition::Precondition;
use weir_model::{Breaker, BreakerPolicy, BreakerStatus, Endpoint, EndpointId, EntryKind, format};
use weir_store::Tx;
use weir_store::failures::GroupEntry;

use super::Endpoints;
use super::policies::check_breaker;

impl Endpoints {
    /// Sets the breaker, or with `None` turns it off, which resumes delivery at once.
    pub async fn set_breaker(
        &self,
        by: &Authorized<to::ManageEndpoints>,
        id: &EndpointId,
        policy: Option<BreakerPolicy>,
        seen: Precondition<Option<BreakerPolicy>>,
    ) -> Result<Endpoint> {
        let audit = self.authorize_and_prepare_audit(by, id).await?;
        self.update(by, id, move |tx, endpoint| async move {
            policy.iter().try_for_each(|policy| check_breaker(*policy, endpoint.bridge.as_deref()))?;
            seen.check(&endpoint.breaker, "changed the breaker")?;
            tx.set_breaker(&endpoint.id, policy).await?;
            let set = |policy| format!("Set the breaker: it {}", format::breaker(policy));
            tx.audit(audit.with_comment(policy.map_or("Turned the breaker off".into(), set))).await
        })
        .await
    }

    /// Lets the next poll have a probe, without waiting for the back-off.
    pub async fn probe_breaker(&self, by: &Authorized<to::ControlBreaker>, id: &EndpointId) -> Result<BreakerStatus> {
        let audit = self.authorize_and_prepare_audit(by, id).await?.with_comment("Asked for a probe now");
        let id = id.to_owned();
        self.store
            .write(move |tx| async move {
                let mut breaker = lock_breaker(&tx, &id).await?;
                if !breaker.is_open() {
                    let detail =
                        "The breaker is closed, so messages are already being delivered. There is nothing to probe.";
                    return Err(Error::conflict(Code::BreakerNotOpen, detail));
                }
                breaker.next_probe_at = tx.now();
                tx.save_breaker(&id, &breaker).await?;
                tx.audit(audit).await.map(|()| breaker.status(tx.now()))
            })
            .await
    }

    /// Closes the breaker, and resumes delivery in full. It opens again after as many new failures as it is set to.
    pub async fn close_breaker(&self, by: &Authorized<to::ControlBreaker>, id: &EndpointId) -> Result<BreakerStatus> {
        let audit = self.authorize_and_prepare_audit(by, id).await?.with_comment("Closed the breaker");
        let id = id.to_owned();
        self.store
            .write(move |tx| async move {
                let before = lock_breaker(&tx, &id).await?;
                if !before.is_open() {
                    return Ok(before.status(tx.now()));
                }
                tx.save_breaker(&id, &Breaker::default()).await?;
                if let Some(group_id) = &before.group_id {
                    let entry = GroupEntry::new(group_id, tx.now(), EntryKind::BreakerClosed, String::new());
                    tx.add_group_entry(&GroupEntry { actor: Some(audit.actor_label()), ..entry }).await?;
                }
                tx.audit(audit).await.map(|()| Breaker::default().status(tx.now()))
            })
            .await
    }
}

async fn lock_breaker(tx: &Tx, id: &EndpointId) -> Result<Breaker> {
    let detail = "This endpoint has no breaker. An Owner can set one on its page.";
    tx.lock_breaker(id).await?.ok_or_else(|| Error::conflict(Code::BreakerNotSet, detail))
}
