//! Agents' keys and personal tokens, both written `weir_<id>_<secret>`.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_edge::Client;
use weir_model::{Action, Credential, Issued, Names, Timestamp};

use super::{Agent, Caller, Operator, Via, users};
use crate::app::App;
use crate::error::{Error, Kind, Result};
use crate::secret;
use crate::store::{Db, NewAudit, Tx};
use crate::text::{self, check_name, check_range, cut};

pub const PREFIX: &str = "weir_";
const MAX_PER_HOLDER: i64 = 100;
/// The tenant of a personal token is the installation itself.
const OWN_TENANT: &str = "weir";

/// What a key may do, and for how long.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KeyTerms {
    /// Empty or absent means all.
    pub event_types: Option<Names>,
    #[schemars(range(min = 1, max = 3650))]
    pub expires_in_days: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TokenTerms {
    /// The application that will hold the token.
    pub client: String,
    #[serde(default)]
    pub write: bool,
    /// For `/mcp`, and then not for the operator API.
    #[serde(default)]
    pub mcp: bool,
    #[schemars(range(min = 1, max = 3650))]
    pub expires_in_days: Option<i64>,
}

pub fn is_live(credential: &Credential, now: Timestamp) -> bool {
    credential.expires_at.is_none_or(|expiry| now < expiry)
}

/// Costs no query, so a flood of bad keys never reaches the database.
pub fn authenticate(app: &App, presented: &str, client: Client) -> Result<Caller> {
    let (id, presented_secret) =
        presented.strip_prefix(PREFIX).and_then(|rest| rest.split_once('_')).unwrap_or_default();
    let directory = app.store.directory();
    let credential = directory.credentials.get(id);
    let credential = credential
        .filter(|it| secret::equal(&it.secret_hash, &secret::hash(presented_secret)) && is_live(it, app.now()));
    let caller = credential.and_then(|credential| match &credential.endpoint_id {
        Some(endpoint) => Some(Caller::Agent(Agent {
            id: endpoint.clone(),
            key_id: id.to_owned(),
            event_types: credential.event_types.0.clone(),
        })),
        None => {
            let user = directory.users.get(credential.user_id.as_ref()?).filter(|user| !user.disabled)?;
            let (application, write) = (credential.client.clone()?, credential.write);
            let via = match credential.mcp {
                true => Via::Mcp { tenant: OWN_TENANT.into(), application, write },
                false => Via::Token { id: id.to_owned(), application, write },
            };
            Some(Caller::Operator(Operator::new(user, via, client)))
        }
    });
    let Some(caller) = caller else {
        tracing::warn!(key_id = cut(id, 24), %client, "bad key or token");
        let detail = "The key or token is unknown, expired or revoked. Create a new one.";
        return Err(Error::new(Kind::Unauthenticated, "invalid_credential", detail));
    };

    if app.pacer.is_due(("use", id), 60) {
        let (app, id) = (app.clone(), id.to_owned());
        tokio::spawn(async move { app.store.write(move |tx| async move { tx.note_credential_use(&id).await }).await });
    }
    Ok(caller)
}

fn expiry(app: &App, days: Option<i64>) -> Result<Option<Timestamp>> {
    days.map(|days| Ok(app.now().plus_seconds(check_range("expiresInDays", days, 1..=3650)? * Timestamp::DAY)))
        .transpose()
}

fn scope(event_types: Option<Names>) -> Result<Names> {
    let event_types = event_types.unwrap_or_default();
    check_range("The number of event types", event_types.0.len(), 0..=100)?;
    event_types.0.iter().try_for_each(|name| check_name("An event type", name))?;
    Ok(event_types)
}

/// A credential that belongs to nobody yet.
fn mint(app: &App, expires_at: Option<Timestamp>) -> Result<(Credential, Issued)> {
    let (id, random) = (secret::random_hex(8)?, secret::random_hex(32)?);
    let issued = Issued { secret: format!("{PREFIX}{id}_{random}"), id: id.clone() };
    let (endpoint_id, event_types, user_id, client, write, mcp, last_used_at) = Default::default();
    let (secret_hash, created_at) = (secret::hash(&random), app.now());
    Ok((
        Credential {
            id,
            secret_hash,
            endpoint_id,
            event_types,
            user_id,
            client,
            write,
            mcp,
            created_at,
            expires_at,
            last_used_at,
        },
        issued,
    ))
}

pub fn mint_key(app: &App, endpoint: &str, terms: KeyTerms) -> Result<(Credential, Issued)> {
    let (blank, issued) = mint(app, expiry(app, terms.expires_in_days)?)?;
    Ok((Credential { endpoint_id: Some(endpoint.to_owned()), event_types: scope(terms.event_types)?, ..blank }, issued))
}

pub async fn insert(tx: &Tx, credential: &Credential, audit: NewAudit) -> Result<()> {
    if tx.sibling_count(credential).await? >= MAX_PER_HOLDER {
        return Err(Error::conflict(
            "too_many_credentials",
            format!("There are {MAX_PER_HOLDER} already. Revoke one first."),
        ));
    }
    tx.insert_credential(credential).await?;
    tx.audit(described(audit, "Created", credential)).await
}

fn described(audit: NewAudit, verb: &str, credential: &Credential) -> NewAudit {
    let comment = match &credential.client {
        Some(client) => format!("{verb} token {} for {client}", credential.id),
        None => format!("{verb} key {}", credential.id),
    };
    NewAudit { endpoint_id: credential.endpoint_id.clone(), ..audit.saying(comment) }
}

async fn find(db: &Db, id: &str, fits: impl Fn(&Credential) -> bool) -> Result<Credential> {
    let found = db.credential(id).await?.filter(fits);
    found.ok_or_else(|| {
        Error::not_found("credential_not_found", "There is no such key or token. It may have been revoked.")
    })
}

pub async fn list(app: &App, wanted: impl Fn(&Credential) -> bool) -> Result<Vec<Credential>> {
    Ok(app.store.credentials().await?.into_iter().filter(wanted).collect())
}

pub fn is_token(credential: &Credential) -> bool {
    credential.user_id.is_some()
}

pub fn is_key(credential: &Credential) -> bool {
    credential.endpoint_id.is_some()
}

/// Creates a token for the operator, or as an Owner for someone else.
pub async fn create_token(app: &App, operator: &Operator, user_id: &str, terms: TokenTerms) -> Result<Issued> {
    let action = if user_id == operator.user_id { Action::ManageOwnAccount } else { Action::ManageCredentials };
    let audit = operator.authorize(app, action).await?;
    if !matches!(operator.via, Via::SignIn { .. } | Via::CommandLine) {
        return Err(Error::forbidden(
            "token_from_token",
            "A token cannot create a token. Sign in, or use `weir token create`.",
        ));
    }
    let user_id = Some(users::find(&app.store, user_id).await?.user.id);
    let client = Some(text::required("client", &terms.client, 100)?);
    let (blank, issued) = mint(app, expiry(app, terms.expires_in_days)?)?;
    let token = Credential { user_id, client, write: terms.write, mcp: terms.mcp, ..blank };
    app.store.write(move |tx| async move { insert(&tx, &token, audit).await }).await?;
    Ok(issued)
}

/// Replaces a key's scope and expiry.
pub async fn set_key_terms(app: &App, operator: &Operator, id: &str, terms: KeyTerms) -> Result<Credential> {
    let audit = operator.authorize(app, Action::ManageCredentials).await?;
    let (id, expires_at, event_types) = (id.to_owned(), expiry(app, terms.expires_in_days)?, scope(terms.event_types)?);
    app.store
        .write(move |tx| async move {
            let key = Credential { expires_at, event_types, ..find(&tx, &id, is_key).await? };
            tx.save_credential_limits(&key).await?;
            tx.audit(described(audit, "Set the scope and expiry of", &key)).await?;
            Ok(key)
        })
        .await
}

/// Issues a key with the same scope and lifetime. The old one works for `overlap_hours` more, or for a day.
pub async fn rotate_key(app: &App, operator: &Operator, id: &str, overlap_hours: Option<i64>) -> Result<Issued> {
    let audit = operator.authorize(app, Action::ManageCredentials).await?;
    let retirement =
        app.now().plus_seconds(check_range("overlapHours", overlap_hours.unwrap_or(24), 0..=720)? * Timestamp::HOUR);
    let (id, (blank, issued)) = (id.to_owned(), mint(app, None)?);
    app.store
        .write(move |tx| async move {
            let mut old = find(&tx, &id, is_key).await?;
            let expires_at = old
                .expires_at
                .map(|expiry| tx.now().plus_seconds(expiry.seconds_since(old.created_at).max(Timestamp::DAY)));
            let new = Credential {
                endpoint_id: old.endpoint_id.clone(),
                event_types: old.event_types.clone(),
                expires_at,
                ..blank
            };
            insert(&tx, &new, audit.clone()).await?;
            old.expires_at = Some(old.expires_at.map_or(retirement, |expiry| expiry.min(retirement)));
            tx.save_credential_limits(&old).await?;
            tx.audit(described(audit, "Rotated", &old)).await
        })
        .await?;
    Ok(issued)
}

/// Anyone may revoke their own tokens, and an Owner any token or key.
pub async fn revoke(app: &App, operator: &Operator, id: &str) -> Result<Credential> {
    let credential = find(&app.store, id, |_| true).await?;
    let is_own = credential.user_id.as_ref() == Some(&operator.user_id);
    let audit =
        operator.authorize(app, if is_own { Action::ManageOwnAccount } else { Action::ManageCredentials }).await?;
    app.store
        .write(move |tx| async move {
            tx.delete_credential(&credential.id).await?;
            tx.audit(described(audit, "Revoked", &credential)).await?;
            Ok(credential)
        })
        .await
}
