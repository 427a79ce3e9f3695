//! Lets an Owner list, add, change and unlock users, and reset their passwords and second factors.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use weir_common::error::{Code, Error, Result};
use weir_common::precondition::Precondition;
use weir_model::{Role, User, UserId};
use weir_store::Store;
use weir_store::accounts::Account;

use super::edits::{self, edit};
use super::{Lockout, hashing, validation};
use crate::limits::Limits;
use crate::rights::{Authorized, to};

pub struct Users {
    store: Store,
    limits: Arc<Limits>,
    lockout: Arc<Lockout>,
}

/// A field that is left out keeps its value.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UserChange {
    pub role: Option<Role>,
    pub disabled: Option<bool>,
    /// Whether they may see masked values.
    pub may_reveal: Option<bool>,
}

impl Users {
    pub fn new(store: Store, limits: Arc<Limits>, lockout: Arc<Lockout>) -> Self {
        Self { store, limits, lockout }
    }

    /// Lists all users. `locked_until` is set only while the lock is in force.
    pub async fn list(&self, _: &Authorized<to::ViewAdministration>) -> Result<Vec<User>> {
        let mut users = self.store.users().await?;
        for user in &mut users {
            user.locked_until = self.lockout.locked_until(user);
        }
        Ok(users)
    }

    pub async fn find_by_email(&self, _: &Authorized<to::ViewAdministration>, email: &str) -> Result<User> {
        let email = validation::email_as_stored(&self.store.directory(), email);
        let account = self.store.local_account(&email).await?;
        let detail = format!("No user has the email {email:?}. `weir user list` shows them all.");
        Ok(account.ok_or_else(|| Error::not_found(Code::UserNotFound, detail))?.user)
    }

    /// Adds a user. Without a password, the user needs a password link before they can sign in.
    pub async fn add(
        &self,
        by: &Authorized<to::ManageUsers>,
        email: &str,
        role: Role,
        password: Option<&str>,
    ) -> Result<User> {
        let new = edits::new_local(&self.limits, email, role, password).await?;
        let audit = by.audit().with_comment(format!("Added {} as {role}", new.email));
        self.store
            .write(move |tx| async move {
                let account = edits::insert(&tx, &new).await?;
                tx.audit(audit).await?;
                Ok(account.user)
            })
            .await
    }

    pub async fn change(
        &self,
        by: &Authorized<to::ManageUsers>,
        id: &UserId,
        change: UserChange,
        seen: Precondition<Role>,
    ) -> Result<User> {
        edit(&self.store, by, id, move |Account { user, .. }| {
            seen.check(&user.role, "changed this user's role")?;
            user.role = change.role.unwrap_or(user.role);
            user.disabled = change.disabled.unwrap_or(user.disabled);
            let state = if user.disabled { "a disabled" } else { "an active" };
            user.may_reveal = change.may_reveal.unwrap_or(user.may_reveal);
            let revealing =
                change.may_reveal.map_or("", |may| if may { ", who may reveal" } else { ", who may not reveal" });
            Ok(format!("Made {} {state} {}{revealing}", user.email, user.role))
        })
        .await
    }

    pub async fn unlock(&self, by: &Authorized<to::ManageUsers>, id: &UserId) -> Result<User> {
        edit(&self.store, by, id, |account| {
            account.unlock();
            Ok(format!("Unlocked {}", account.user.email))
        })
        .await
    }

    pub async fn reset_second_factor(&self, by: &Authorized<to::ManageUsers>, id: &UserId) -> Result<User> {
        edit(&self.store, by, id, |account| {
            account.remove_second_factor();
            Ok(format!("Removed the second factor of {}", account.user.email))
        })
        .await
    }

    pub async fn reset_password(&self, by: &Authorized<to::ManageUsers>, user: &User, password: &str) -> Result<User> {
        let hash = hashing::hash_new_password(&self.limits, &user.email, password).await?;
        edit(&self.store, by, &user.id, move |account| {
            account.password_hash = Some(hash);
            account.unlock();
            Ok(format!("Set the password of {}", account.user.email))
        })
        .await
    }
}
