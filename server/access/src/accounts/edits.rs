//! Creates and changes accounts on behalf of the other modules here, and enforces the rules that every change must
//! keep, such as that an Owner always remains.

use weir_common::error::{Code, Error, Result};
use weir_model::{Role, SignInId, User, UserId};
use weir_store::accounts::{Account, NewUser};
use weir_store::{Db, Store, Tx};

use super::{hashing, validation};
use crate::limits::Limits;
use crate::rights::{Authorized, Right};

const MAX_USERS: i64 = 10_000;

pub(super) fn no_such_user() -> Error {
    Error::not_found(Code::UserNotFound, "There is no such user. List the users to check the spelling.")
}

pub(super) async fn find(db: &Db, id: &UserId) -> Result<Account> {
    db.account(id).await?.ok_or_else(no_such_user)
}

/// Validates and builds a user who signs in with a password and not through single sign-on. Nothing is stored.
pub(super) async fn new_local(limits: &Limits, email: &str, role: Role, password: Option<&str>) -> Result<NewUser> {
    let email = validation::checked_email(email)?;
    let password_hash = match password {
        Some(password) => Some(hashing::hash_new_password(limits, &email, password).await?),
        None => None,
    };
    Ok(NewUser { id: uuid::Uuid::new_v4().to_string().into(), email, role, password_hash, issuer: None, subject: None })
}

pub(super) async fn insert(tx: &Tx, new: &NewUser) -> Result<Account> {
    tx.lock_accounts().await?;
    if tx.user_count().await? >= MAX_USERS {
        return Err(Error::conflict(Code::TooManyUsers, format!("Weir holds at most {MAX_USERS} users.")));
    }
    if !tx.insert_user(new).await? {
        let detail = format!(
            "{} has an account already. For a new link that sets its password, press Password link under Users, or run \
             `weir user reset-password`.",
            new.email
        );
        return Err(Error::conflict(Code::UserExists, detail).about("email"));
    }
    find(tx, &new.id).await
}

/// Saves the account. If the user is no longer an active Owner, the password links that they made for others are
/// deleted. A disabled user's tokens are deleted too, so enabling the user again does not restore them.
pub(super) async fn save(tx: &Tx, account: &Account) -> Result<()> {
    if account.user.disabled || account.user.role != Role::Owner {
        tx.delete_links_made_by(&account.user.id).await?;
    }
    if account.user.disabled {
        tx.delete_tokens_of(&account.user.id).await?;
    }
    tx.save_account(account).await
}

/// Changes one account and audits the change, in one transaction. `apply` returns the audit's comment.
pub(super) async fn edit(
    store: &Store,
    by: &Authorized<impl Right>,
    id: &UserId,
    apply: impl FnOnce(&mut Account) -> Result<String> + Clone + Send + 'static,
) -> Result<User> {
    let audit = by.audit();
    let own_sign_in = by.operator().sign_in_id().cloned();
    let id = id.to_owned();
    store
        .write(move |tx| async move {
            let comment = edit_in(&tx, &id, own_sign_in.as_ref(), apply).await?;
            tx.audit(audit.with_comment(comment)).await?;
            Ok(find(&tx, &id).await?.user)
        })
        .await
}

/// Changes one account within `tx`. A change of password or second factor deletes the user's links and every sign-in
/// but `own_sign_in`. Disabling the user does the same, and ends `own_sign_in` too.
pub(super) async fn edit_in<T>(
    tx: &Tx,
    id: &UserId,
    own_sign_in: Option<&SignInId>,
    apply: impl FnOnce(&mut Account) -> Result<T>,
) -> Result<T> {
    tx.lock_accounts().await?;
    let owners = tx.working_owners().await?;
    let before = tx.lock_account(id).await?.ok_or_else(no_such_user)?;
    let mut after = before.clone();
    let applied = apply(&mut after)?;
    save(tx, &after).await?;
    if owners > 0 && tx.working_owners().await? == 0 {
        return Err(Error::conflict(Code::LastOwner, "This is the last Owner. Make someone else an Owner first."));
    }
    let own_sign_in = own_sign_in.filter(|_| !after.user.disabled);
    let ends_trust = after.user.disabled || after.password_hash != before.password_hash;
    if ends_trust {
        tx.delete_known_browsers(id, own_sign_in).await?;
    }
    if ends_trust || after.totp_secret != before.totp_secret {
        tx.delete_sign_ins(id, own_sign_in).await?;
        tx.delete_links(Some(id)).await?;
    }
    Ok(applied)
}
