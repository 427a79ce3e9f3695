//! Agents' keys.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::{Credential, Issued, Names, Timestamp};

use super::{Credentials, NewCredential, described, no_such_credential};
use crate::error::Result;
use crate::rights::{Authorized, to};
use crate::store::Db;
use crate::text::{check_name, check_range};

/// What a key may do, and for how long.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KeyTerms {
    /// Empty or absent means all.
    pub event_types: Option<Names>,
    #[schemars(range(min = 1, max = 3650))]
    pub expires_in_days: Option<i64>,
}

impl Credentials {
    pub async fn keys(&self, _: &Authorized<to::ViewAdministration>) -> Result<Vec<Credential>> {
        self.list(|credential| credential.endpoint_id.is_some()).await
    }

    /// The caller stores it, together with its endpoint.
    pub fn mint_key(
        &self,
        _: &Authorized<to::ManageCredentials>,
        endpoint: &str,
        terms: KeyTerms,
    ) -> Result<NewCredential> {
        let mut new = self.mint()?;
        let key = &mut new.stored.credential;
        key.endpoint_id = Some(endpoint.to_owned());
        key.expires_at = self.expiry(terms.expires_in_days)?;
        key.event_types = checked_scope(terms.event_types)?;
        Ok(new)
    }

    /// Replaces a key's scope and expiry.
    pub async fn set_key_terms(
        &self,
        by: &Authorized<to::ManageCredentials>,
        id: &str,
        terms: KeyTerms,
    ) -> Result<Credential> {
        let expires_at = self.expiry(terms.expires_in_days)?;
        let event_types = checked_scope(terms.event_types)?;
        let audit = by.audit();
        let id = id.to_owned();
        self.store
            .write(move |tx| async move {
                let key = Credential { expires_at, event_types, ..find_key(&tx, &id).await? };
                tx.save_credential_limits(&key).await?;
                tx.audit(described(audit, "Set the scope and expiry of", &key)).await?;
                Ok(key)
            })
            .await
    }

    /// Issues a key with the same scope and lifetime. The old one works for `overlap_hours` more, or for a day.
    pub async fn rotate_key(
        &self,
        by: &Authorized<to::ManageCredentials>,
        id: &str,
        overlap_hours: Option<i64>,
    ) -> Result<Rotated> {
        let overlap_hours = check_range("overlapHours", overlap_hours.unwrap_or(24), 0..=720)?;
        let retirement = self.store.now().plus_seconds(overlap_hours * Timestamp::HOUR);
        let mut new = self.mint()?;
        let audit = by.audit();
        let id = id.to_owned();
        self.store
            .write(move |tx| async move {
                let mut old = find_key(&tx, &id).await?;
                let lifetime = old.expires_at.map(|expiry| expiry.seconds_since(old.created_at).max(Timestamp::DAY));
                let successor = &mut new.stored.credential;
                successor.endpoint_id = old.endpoint_id.clone();
                successor.event_types = old.event_types.clone();
                successor.expires_at = lifetime.map(|seconds| tx.now().plus_seconds(seconds));
                let issued = new.insert(&tx, audit.clone()).await?;

                old.expires_at = Some(old.expires_at.map_or(retirement, |expiry| expiry.min(retirement)));
                tx.save_credential_limits(&old).await?;
                tx.audit(described(audit, "Rotated", &old)).await?;
                Ok(Rotated { old, issued })
            })
            .await
    }
}

pub struct Rotated {
    pub old: Credential,
    pub issued: Issued,
}

async fn find_key(db: &Db, id: &str) -> Result<Credential> {
    db.credential(id).await?.filter(|found| found.endpoint_id.is_some()).ok_or_else(no_such_credential)
}

fn checked_scope(event_types: Option<Names>) -> Result<Names> {
    let event_types = event_types.unwrap_or_default();
    check_range("The number of event types", event_types.0.len(), 0..=100)?;
    event_types.0.iter().try_for_each(|name| check_name("An event type", name))?;
    Ok(event_types)
}
