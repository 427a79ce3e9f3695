//! Issues and redeems one-time links, which either create the first Owner or set a user's password. Holding a link is
//! the only authorisation needed to use it.

use std::sync::Arc;

use weir_common::error::{Code, Error, Result};
use weir_common::ids::new_id;
use weir_common::secret;
use weir_edge::Client;
use weir_model::{Action, PasswordLink, Role, Timestamp, User, UserId};
use weir_outbound::mail::{self, OutgoingEmail};
use weir_settings::SmtpSettings;
use weir_store::audits::NewAudit;
use weir_store::{Db, Store};

use super::{edits, hashing};
use crate::limits::Limits;
use crate::rights::{Authorized, to};

const LIFE_SECONDS: i64 = Timestamp::DAY;

/// The service for setup links, password links and invitations.
pub struct OneTimeLinks {
    store: Store,
    limits: Arc<Limits>,
    base_url: String,
    smtp: Option<SmtpSettings>,
}

impl OneTimeLinks {
    pub fn new(store: Store, limits: Arc<Limits>, base_url: String, smtp: Option<SmtpSettings>) -> Self {
        Self { store, limits, base_url, smtp }
    }

    /// Makes a link that creates the first Owner. Returns `None` once a user exists.
    pub async fn setup_link(&self) -> Result<Option<String>> {
        if self.store.user_count().await? > 0 {
            return Ok(None);
        }
        let token = secret::random_hex(32)?;
        let hash = secret::hash(&token);
        self.store
            .write(
                move |tx| async move { tx.insert_link(&hash, None, None, tx.now().plus_seconds(LIFE_SECONDS)).await },
            )
            .await?;
        Ok(Some(format!("{}/account/setup?token={token}", self.base_url)))
    }

    /// Makes a link with which the user sets a password. It replaces the user's earlier links.
    pub async fn password_link(&self, by: &Authorized<to::ManageUsers>, user_id: &UserId) -> Result<PasswordLink> {
        let user = edits::find(&self.store, user_id).await?.user;
        if user.issuer.is_some() {
            let detail = "This user signs in through single sign-on. Reset their password there.";
            return Err(Error::conflict(Code::ExternalUser, detail));
        }
        if user.disabled {
            return Err(Error::conflict(
                Code::UserDisabled,
                "This user is disabled, and could not sign in. Enable them first.",
            ));
        }
        let expires_at = self.store.now().plus_seconds(LIFE_SECONDS);
        let user = User { link_expires_at: Some(expires_at), ..user };
        let token = secret::random_hex(32)?;
        let hash = secret::hash(&token);
        let audit = by.audit().with_comment(format!("Made a password link for {}", user.email));
        let id = user.id.clone();
        let maker = by.operator().user_id.clone();
        self.store
            .write(move |tx| async move {
                tx.delete_links(Some(&id)).await?;
                tx.insert_link(&hash, Some(&id), Some(&maker), expires_at).await?;
                tx.audit(audit).await
            })
            .await?;
        Ok(PasswordLink { user, link: format!("{}/account/reset?token={token}", self.base_url), email_error: None })
    }

    pub fn can_email(&self) -> bool {
        self.smtp.is_some()
    }

    /// Makes a password link and emails it to the user. The link is returned even if the email fails, so that it can be
    /// passed on by hand.
    pub async fn email_invitation(&self, by: &Authorized<to::ManageUsers>, user_id: &UserId) -> Result<PasswordLink> {
        let made = self.password_link(by, user_id).await?;
        let Some(smtp) = &self.smtp else {
            return Ok(PasswordLink { email_error: Some("Smtp:Url is not set".into()), ..made });
        };
        let body = format!(
            "{} has invited you to Weir, at {}.\n\nChoose your password here. The link works once, for 24 hours.\n\n{}\n",
            by.operator().email,
            self.base_url,
            made.link
        );
        let invitation = OutgoingEmail {
            id: &new_id(),
            to: std::slice::from_ref(&made.user.email),
            subject: "Your invitation to Weir",
            body,
        };
        let email_error = mail::send(smtp, invitation).await.err().map(|why| why.to_string());
        let outcome = if email_error.is_none() { "Emailed" } else { "Could not email" };
        let audit = by.audit().with_comment(format!("{outcome} an invitation to {}", made.user.email));
        self.store.write(move |tx| async move { tx.audit(audit).await }).await?;
        Ok(PasswordLink { email_error, ..made })
    }

    pub fn has_users(&self) -> bool {
        !self.store.directory().users.is_empty()
    }

    pub async fn check_setup(&self, token: &str) -> Result<()> {
        check_setup(&self.store, token, self.store.now()).await
    }

    /// The user whose password this link sets.
    pub async fn holder(&self, token: &str) -> Result<User> {
        holder(&self.store, token, self.store.now()).await
    }

    pub async fn create_first_owner(&self, client: Client, token: &str, email: &str, password: &str) -> Result<User> {
        self.check_setup(token).await?;
        let new = edits::new_local(&self.limits, email, Role::Owner, Some(password)).await?;
        let audit = NewAudit::new(Action::ManageUsers, &new.email)
            .with_client_address(client)
            .with_comment("Created the first Owner");
        let token = token.to_owned();
        self.store
            .write(move |tx| async move {
                tx.lock_accounts().await?;
                check_setup(&tx, &token, tx.now()).await?;
                tx.delete_links(None).await?;
                tx.audit(audit).await?;
                let mut owner = edits::insert(&tx, &new).await?;
                // Using the setup link also signs the new Owner in.
                owner.user.last_sign_in_at = Some(tx.now());
                tx.save_attempt(&owner).await?;
                Ok(owner.user)
            })
            .await
    }

    /// Sets a password through a link. Any second factor stays, so a leaked link is not enough to get past it.
    pub async fn set_password(&self, client: Client, token: &str, password: &str) -> Result<()> {
        let email = self.holder(token).await?.email;
        let hash = hashing::hash_new_password(&self.limits, &email, password).await?;
        let audit = NewAudit::new(Action::ManageOwnAccount, &email)
            .with_client_address(client)
            .with_comment("Set a password by link");
        let token = token.to_owned();
        self.store
            .write(move |tx| async move {
                tx.lock_accounts().await?;
                let id = holder(&tx, &token, tx.now()).await?.id;
                edits::edit_in(&tx, &id, None, |account| {
                    account.password_hash = Some(hash);
                    account.unlock();
                    Ok(())
                })
                .await?;
                tx.audit(audit).await
            })
            .await
    }
}

async fn check_setup(db: &Db, token: &str, now: Timestamp) -> Result<()> {
    let is_live = db.link(&secret::hash(token), now).await?.is_some_and(|link| link.user_id.is_none());
    if is_live && db.user_count().await? == 0 { Ok(()) } else { Err(invalid_link()) }
}

async fn holder(db: &Db, token: &str, now: Timestamp) -> Result<User> {
    let id = db.link(&secret::hash(token), now).await?.and_then(|link| link.user_id).ok_or_else(invalid_link)?;
    Ok(edits::find(db, &id).await?.user)
}

fn invalid_link() -> Error {
    Error::forbidden(
        Code::LinkInvalid,
        "This link has been used or has expired. Ask an Owner for a new one, or run `weir user reset-password` on the server. \
         If there is no user yet, restart Weir: it prints one.",
    )
}
