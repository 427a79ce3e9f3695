//! What an Owner does to accounts.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::{Action, Role, Timestamp, User};

use super::{Operator, rules};
use crate::app::App;
use crate::error::{Error, Result};
use crate::store::{Account, Db, NewUser, Tx};

const MAX_USERS: i64 = 10_000;

/// A field that is left out keeps its value.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UserChange {
    pub role: Option<Role>,
    pub disabled: Option<bool>,
}

fn no_such_user() -> Error {
    Error::not_found("user_not_found", "There is no such user. List the users to check the spelling.")
}

pub async fn find(db: &Db, id: &str) -> Result<Account> {
    db.account(id).await?.ok_or_else(no_such_user)
}

/// Everyone. `locked_until` is set only while signing in would be refused.
pub async fn list(app: &App) -> Result<Vec<User>> {
    let mut users = app.store.users().await?;
    for user in &mut users {
        user.locked_until =
            app.lock_timers.time_left(user, &app.clock).map(|left| Timestamp(app.now().0 + left.as_millis() as i64));
    }
    Ok(users)
}

pub async fn find_by_email(app: &App, email: &str) -> Result<User> {
    Ok(app.store.local_account(&rules::normalise_email(email)).await?.ok_or_else(no_such_user)?.user)
}

pub(super) async fn hash_new_password(app: &App, email: &str, password: &str) -> Result<String> {
    rules::check_password(password, email)?;
    app.hasher.turn(email).await?.hash(password).await
}

pub(super) async fn new_local(app: &App, email: &str, role: Role, password: Option<&str>) -> Result<NewUser> {
    let email = rules::checked_email(email)?;
    let password_hash = match password {
        Some(password) => Some(hash_new_password(app, &email, password).await?),
        None => None,
    };
    Ok(NewUser { id: uuid::Uuid::new_v4().to_string(), email, role, password_hash, issuer: None, subject: None })
}

pub(super) async fn insert(tx: &Tx, new: &NewUser) -> Result<User> {
    tx.lock_accounts().await?;
    if tx.user_count().await? >= MAX_USERS {
        return Err(Error::conflict("too_many_users", format!("Weir holds at most {MAX_USERS} users.")));
    }
    if !tx.insert_user(new).await? {
        return Err(Error::conflict(
            "user_exists",
            format!("{} has an account already. Reset its password instead.", new.email),
        ));
    }
    Ok(find(tx, &new.id).await?.user)
}

/// Without a password, the user needs a link before they can sign in.
pub async fn add(app: &App, operator: &Operator, email: &str, role: Role, password: Option<&str>) -> Result<User> {
    let audit = operator.authorize(app, Action::ManageUsers).await?;
    let new = new_local(app, email, role, password).await?;
    app.store
        .write(move |tx| async move {
            let user = insert(&tx, &new).await?;
            tx.audit(audit.saying(format!("Added {} as {role}", user.email))).await?;
            Ok(user)
        })
        .await
}

pub async fn change(app: &App, operator: &Operator, id: &str, change: UserChange) -> Result<User> {
    edit(app, operator, Action::ManageUsers, id, move |Account { user, .. }| {
        user.role = change.role.unwrap_or(user.role);
        user.disabled = change.disabled.unwrap_or(user.disabled);
        Ok(format!("Made {} {} {}", user.email, if user.disabled { "a disabled" } else { "an active" }, user.role))
    })
    .await
}

pub async fn unlock(app: &App, operator: &Operator, id: &str) -> Result<User> {
    edit(app, operator, Action::ManageUsers, id, |account| {
        (account.failed_attempts, account.user.locked_until) = (0, None);
        Ok(format!("Unlocked {}", account.user.email))
    })
    .await
}

pub async fn reset_second_factor(app: &App, operator: &Operator, id: &str) -> Result<User> {
    edit(app, operator, Action::ManageUsers, id, |account| {
        (account.totp_secret, account.recovery_codes) = (None, String::new());
        Ok(format!("Removed the second factor of {}", account.user.email))
    })
    .await
}

pub async fn reset_password(app: &App, operator: &Operator, user: &User, password: &str) -> Result<User> {
    let hash = hash_new_password(app, &user.email, password).await?;
    edit(app, operator, Action::ManageUsers, &user.id, move |account| {
        (account.password_hash, account.failed_attempts, account.user.locked_until) = (Some(hash), 0, None);
        Ok(format!("Set the password of {}", account.user.email))
    })
    .await
}

/// Changes one account, with its audit. `apply` returns the audit's comment.
pub(super) async fn edit(
    app: &App,
    operator: &Operator,
    action: Action,
    id: &str,
    apply: impl FnOnce(&mut Account) -> Result<String> + Clone + Send + 'static,
) -> Result<User> {
    let audit = operator.authorize(app, action).await?;
    let (id, own_sign_in) = (id.to_owned(), operator.sign_in_id().map(str::to_owned));
    app.store
        .write(move |tx| async move {
            let (user, comment) = edit_in(&tx, &id, own_sign_in.as_deref(), apply).await?;
            tx.audit(audit.saying(comment)).await?;
            Ok(user)
        })
        .await
}

/// A new secret ends the user's other sign-ins and their links, and so does being disabled.
pub(super) async fn edit_in(
    tx: &Tx,
    id: &str,
    own_sign_in: Option<&str>,
    apply: impl FnOnce(&mut Account) -> Result<String>,
) -> Result<(User, String)> {
    tx.lock_accounts().await?;
    let owners = tx.working_owners().await?;
    let before = tx.lock_account(id).await?.ok_or_else(no_such_user)?;
    let mut after = before.clone();
    let comment = apply(&mut after)?;
    tx.save_account(&after).await?;
    if owners > 0 && tx.working_owners().await? == 0 {
        return Err(Error::conflict("last_owner", "This is the last Owner. Make someone else an Owner first."));
    }
    if after.user.disabled || after.password_hash != before.password_hash || after.totp_secret != before.totp_secret {
        tx.delete_sign_ins(id, own_sign_in.filter(|_| !after.user.disabled)).await?;
        tx.delete_links(Some(id)).await?;
    }
    Ok((find(tx, id).await?.user, comment))
}
