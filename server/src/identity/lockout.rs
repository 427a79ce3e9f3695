//! Checks of passwords and codes, and the lock that failures lead to.
//!
//! A check is decided when its result commits, under the account's row lock. So parallel guesses take
//! turns on every replica, and once five have failed, the rest are refused whatever they guessed.

use weir_edge::Client;
use weir_model::{Action, User};

use super::{Operator, rules};
use crate::app::App;
use crate::error::{Error, Kind, Result};
use crate::limits::{self, Budget};
use crate::logging;
use crate::secret;
use crate::store::{Account, NewAudit};

/// What a passed check leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// A complete sign-in, unless a second factor is owed.
    Password,
    /// A complete sign-in.
    SecondFactor,
    Confirmation,
}

/// The same for an unknown account, a wrong secret and a locked account.
pub(super) fn refusal(app: &App, what: &str) -> Error {
    let (attempts, seconds) = (app.settings.max_failed_attempts, app.settings.lockout_seconds);
    let span = if seconds > 60 && seconds % 60 == 0 {
        format!("{} minutes", seconds / 60)
    } else {
        format!("{seconds} seconds")
    };
    let detail =
        format!("{what} is wrong, or the account is locked. {attempts} failed attempts lock an account for {span}.");
    Error::new(Kind::Unauthenticated, "sign_in_failed", detail)
}

/// The first step of signing in. The route has spent the login permit.
pub async fn check_password(app: &App, client: Client, email: &str, password: &str) -> Result<User> {
    let (app, email, password) = (app.clone(), rules::normalise_email(email), password.to_owned());
    let turn = app.hasher.turn(&client.to_string()).await?;
    // After the wait, since an overload may have begun during it.
    app.limits.gate.admit_hash(&client)?;
    let turn = turn.giving_way(app.limits.gate.overload.is_shedding());
    // A task of its own, so that hanging up does not keep a guess from being counted.
    let check = tokio::spawn(logging::within_this_request(async move {
        let account = app.store.local_account(&email).await?;
        let stored = account.as_ref().and_then(|account| account.password_hash.clone());
        let matches = turn.verify(&password, stored.as_deref()).await?;
        // The password may have been changed during the hash.
        let holds = move |account: &mut Account| matches && account.password_hash == stored;
        let user =
            decide(&app, client, &email, account.map(|account| account.user.id), Purpose::Password, holds).await?;
        user.ok_or_else(|| refusal(&app, "The email or password"))
    }));
    check.await.map_err(Error::internal)?
}

/// Makes a signed-in operator prove that it is still them, before a sensitive change.
pub(super) async fn confirm(app: &App, operator: &Operator, password: &str) -> Result<Account> {
    const RECENT_SECONDS: i64 = 600;
    let account = super::users::find(&app.store, &operator.user_id).await?;
    if account.user.issuer.is_some() {
        let sign_in = app.store.sign_in(operator.sign_in_id().unwrap_or_default()).await?;
        if sign_in.is_some_and(|sign_in| app.now().seconds_since(sign_in.created_at) < RECENT_SECONDS) {
            return Ok(account);
        }
        return Err(Error::invalid("sign_in_again", "Sign out and in again, and then do this within ten minutes."));
    }

    limits::spend(app, Budget::Login, &limits::address_partition(app, &operator.client)).await?;
    let matches =
        app.hasher.turn(&operator.partition).await?.verify(password, account.password_hash.as_deref()).await?;
    let user_id = Some(operator.user_id.clone());
    match decide(app, operator.client, &operator.email, user_id, Purpose::Confirmation, move |_| matches).await? {
        Some(_) => Ok(account),
        None => Err(Error { kind: Kind::Invalid, ..refusal(app, "Your current password") }),
    }
}

/// Commits one attempt. `holds` says whether the secret is right, and may use it up.
pub(super) async fn decide(
    app: &App,
    client: Client,
    email: &str,
    user_id: Option<String>,
    purpose: Purpose,
    holds: impl FnOnce(&mut Account) -> bool + Clone + Send + 'static,
) -> Result<Option<User>> {
    let (max_attempts, lock_seconds) = (app.settings.max_failed_attempts, app.settings.lockout_seconds);
    let address = limits::address_partition(app, &client);
    // People type passwords into the email field, so what was typed is not stored.
    let account_hash = hex::encode(secret::hmac(&app.signing_key, email));
    let (known_user, own_app) = (user_id.clone(), app.clone());
    let attempt = move |tx: crate::store::Tx| async move {
        let now = tx.now();
        let is_locked = |user: &User| own_app.lock_timers.time_left(user, &own_app.clock).is_some();
        let account = tx.lock_account(&user_id.unwrap_or_default()).await?;
        if let Some(mut account) = account.filter(|account| !account.user.disabled && !is_locked(&account.user)) {
            if account.user.locked_until.take().is_some() {
                account.failed_attempts = 0;
            }
            let audit = |action, email: &str| NewAudit::new(action, email).sent_by(client);
            if holds(&mut account) {
                if purpose == Purpose::SecondFactor || purpose == Purpose::Password && account.totp_secret.is_none() {
                    (account.failed_attempts, account.user.last_sign_in_at) = (0, Some(now));
                    tx.audit(audit(Action::SignIn, &account.user.email)).await?;
                }
                tx.save_attempt(&account).await?;
                return Ok(Some(account.user));
            }
            account.failed_attempts += 1;
            if account.failed_attempts >= max_attempts {
                account.user.locked_until = Some(now.plus_seconds(lock_seconds));
                own_app.lock_timers.start(&account.user, &own_app.clock);
                let locked = audit(Action::Lockout, &account.user.email)
                    .saying(format!("Locked after {max_attempts} failed attempts"));
                tx.audit(NewAudit { denied: true, ..locked }).await?;
            }
            tx.save_attempt(&account).await?;
        }
        // Also for an unknown account, so that every refusal waits for a commit.
        tx.note_failed_sign_in(&address, &account_hash).await?;
        Ok(None)
    };
    let user = app.store.write(attempt).await?;
    if user.is_none() {
        tracing::warn!(%client, user_id = known_user, "sign-in failed");
    }
    Ok(user)
}
