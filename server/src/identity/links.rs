//! One-time links: one creates the first Owner, and the others set a password.

use weir_edge::Client;
use weir_model::{Action, Role, Timestamp, User};

use super::{Operator, users};
use crate::app::App;
use crate::error::{Error, Result};
use crate::secret;
use crate::store::{Db, NewAudit};

const LIFE_SECONDS: i64 = Timestamp::DAY;

fn dead_link() -> Error {
    Error::forbidden(
        "link_invalid",
        "This link has been used or has expired. Ask an Owner for a new one. If there is no user yet, restart Weir: it prints one.",
    )
}

/// `None` once there is a user.
pub async fn setup_link(app: &App) -> Result<Option<String>> {
    if app.store.user_count().await? > 0 {
        return Ok(None);
    }
    let token = secret::random_hex(32)?;
    let hash = secret::hash(&token);
    app.store
        .write(move |tx| async move { tx.insert_link(&hash, None, tx.now().plus_seconds(LIFE_SECONDS)).await })
        .await?;
    Ok(Some(format!("{}/account/setup?token={token}", app.settings.base_url())))
}

/// A link with which the user sets a password. It replaces their earlier ones.
pub async fn password_link(app: &App, operator: &Operator, user_id: &str) -> Result<String> {
    let audit = operator.authorize(app, Action::ManageUsers).await?;
    let user = users::find(&app.store, user_id).await?.user;
    if user.issuer.is_some() {
        return Err(Error::conflict(
            "external_user",
            "This user signs in through single sign-on. Reset their password there.",
        ));
    }
    let token = secret::random_hex(32)?;
    let hash = secret::hash(&token);
    app.store
        .write(move |tx| async move {
            tx.delete_links(Some(&user.id)).await?;
            tx.insert_link(&hash, Some(&user.id), tx.now().plus_seconds(LIFE_SECONDS)).await?;
            tx.audit(audit.saying(format!("Made a password link for {}", user.email))).await
        })
        .await?;
    Ok(format!("{}/account/reset?token={token}", app.settings.base_url()))
}

pub async fn check_setup(db: &Db, token: &str, now: Timestamp) -> Result<()> {
    let is_live = db.link(&secret::hash(token), now).await? == Some(None);
    if is_live && db.user_count().await? == 0 { Ok(()) } else { Err(dead_link()) }
}

pub async fn holder(db: &Db, token: &str, now: Timestamp) -> Result<User> {
    let id = db.link(&secret::hash(token), now).await?.flatten().ok_or_else(dead_link)?;
    Ok(users::find(db, &id).await?.user)
}

pub async fn create_first_owner(app: &App, client: Client, token: &str, email: &str, password: &str) -> Result<User> {
    check_setup(&app.store, token, app.now()).await?;
    let (token, new) = (token.to_owned(), users::new_local(app, email, Role::Owner, Some(password)).await?);
    app.store
        .write(move |tx| async move {
            tx.lock_accounts().await?;
            check_setup(&tx, &token, tx.now()).await?;
            tx.delete_links(None).await?;
            tx.audit(NewAudit::new(Action::ManageUsers, &new.email).sent_by(client).saying("Created the first Owner"))
                .await?;
            users::insert(&tx, &new).await
        })
        .await
}

/// Leaves a second factor in place, so a leaked link alone signs nobody in to such an account.
pub async fn set_password(app: &App, client: Client, token: &str, password: &str) -> Result<()> {
    let email = holder(&app.store, token, app.now()).await?.email;
    let (token, hash) = (token.to_owned(), users::hash_new_password(app, &email, password).await?);
    app.store
        .write(move |tx| async move {
            tx.lock_accounts().await?;
            let id = holder(&tx, &token, tx.now()).await?.id;
            let (_, comment) = users::edit_in(&tx, &id, None, |account| {
                (account.password_hash, account.failed_attempts, account.user.locked_until) = (Some(hash), 0, None);
                Ok("Set a password by link".into())
            })
            .await?;
            tx.audit(NewAudit::new(Action::ManageOwnAccount, &email).sent_by(client).saying(comment)).await
        })
        .await
}
