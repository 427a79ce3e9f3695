//! Time-based codes (RFC 6238), and recovery codes.

use totp_rs::{Builder, Totp};
use weir_edge::Client;
use weir_model::{Action, Timestamp, User};

use super::lockout::{self, Purpose};
use super::{Operator, users};
use crate::app::App;
use crate::error::{Error, Result};
use crate::limits::{self, Budget};
use crate::secret;
use crate::store::Account;

const REQUIRED: &str = "second_factor.required";
const RECOVERY_CODES: usize = 10;

/// What an authenticator app needs.
pub struct Enrolment {
    pub key: String,
    pub uri: String,
}

pub fn is_required(app: &App) -> bool {
    app.store.directory().option(REQUIRED).unwrap_or(false)
}

/// Whether this sign-in must enrol before doing anything else. With single sign-on, factors are the provider's.
pub fn is_owed(app: &App, operator: &Operator) -> bool {
    let lacks_one = |user: &User| !user.has_second_factor && user.issuer.is_none();
    operator.sign_in_id().is_some()
        && is_required(app)
        && app.store.directory().users.get(&operator.user_id).is_some_and(lacks_one)
}

pub async fn set_required(app: &App, operator: &Operator, required: bool) -> Result<()> {
    let audit = operator.authorize(app, Action::ManageSettings).await?;
    let audit =
        audit.saying(if required { "Required a second factor of everyone" } else { "Made the second factor optional" });
    app.store
        .write(move |tx| async move {
            tx.set_option(REQUIRED, &required.to_string()).await?;
            tx.audit(audit).await
        })
        .await
}

fn totp(secret_hex: &str, email: &str) -> Result<Totp> {
    let builder = Builder::new().with_secret(hex::decode(secret_hex).map_err(Error::internal)?).with_skew(1);
    builder.with_issuer(Some("Weir")).with_account_name(email.replace(':', "_")).build().map_err(Error::internal)
}

/// The time step that `code` belongs to, if it is the present one or a neighbour.
fn step_of(secret_hex: &str, code: &str, now: Timestamp) -> Option<i64> {
    totp(secret_hex, "user").ok()?.check(code, (now.0 / 1000) as u64).map(|step| step as i64)
}

fn normalise(code: &str) -> String {
    code.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

/// The secret on offer follows from the sign-in, so it needs no storing and survives a mistyped code.
/// The last step used makes it differ from any that the user has had before.
fn offered_secret(app: &App, operator: &Operator, account: &Account) -> String {
    let seed = format!("totp {} {}", operator.sign_in_id().unwrap_or_default(), account.totp_step);
    hex::encode(&secret::hmac(&app.signing_key, &seed).as_ref()[..20])
}

fn check_can_enrol(account: &Account) -> Result<()> {
    if account.totp_secret.is_some() || account.user.issuer.is_some() {
        return Err(Error::conflict(
            "cannot_enrol",
            "This account has a second factor already, or signs in through single sign-on.",
        ));
    }
    Ok(())
}

pub async fn offer(app: &App, operator: &Operator) -> Result<Enrolment> {
    let account = users::find(&app.store, &operator.user_id).await?;
    check_can_enrol(&account)?;
    let totp = totp(&offered_secret(app, operator, &account), &operator.email)?;
    Ok(Enrolment { key: totp.secret().to_base32(), uri: totp.to_url().map_err(Error::internal)? })
}

/// The codes to show, and the hashes to store. Each has 120 bits, so a fast hash is enough.
fn new_recovery_codes() -> Result<(Vec<String>, String)> {
    let groups = |_| Ok((0..5).map(|_| secret::random_hex(3)).collect::<Result<Vec<_>>>()?.join("-"));
    let codes = (0..RECOVERY_CODES).map(groups).collect::<Result<Vec<String>>>()?;
    let hashes = codes.iter().map(|code| secret::hash(&normalise(code))).collect::<Vec<_>>().join(" ");
    Ok((codes, hashes))
}

/// Returns the recovery codes.
pub async fn enrol(app: &App, operator: &Operator, password: &str, code: &str) -> Result<Vec<String>> {
    let offered = offered_secret(app, operator, &lockout::confirm(app, operator, password).await?);
    let step = step_of(&offered, &normalise(code), app.now()).ok_or_else(|| {
        Error::invalid("wrong_code", "That code does not match. Check the device's clock, and try the next one.")
    })?;
    let (codes, hashes) = new_recovery_codes()?;
    users::edit(app, operator, Action::ManageOwnAccount, &operator.user_id, move |account| {
        check_can_enrol(account)?;
        (account.totp_secret, account.totp_step, account.recovery_codes) = (Some(offered), step, hashes);
        Ok("Added a second factor".into())
    })
    .await?;
    Ok(codes)
}

pub async fn renew_recovery_codes(app: &App, operator: &Operator, password: &str) -> Result<Vec<String>> {
    if lockout::confirm(app, operator, password).await?.totp_secret.is_none() {
        return Err(Error::conflict("no_second_factor", "Add a second factor first."));
    }
    let (codes, hashes) = new_recovery_codes()?;
    users::edit(app, operator, Action::ManageOwnAccount, &operator.user_id, move |account| {
        account.recovery_codes = hashes;
        Ok("Replaced their recovery codes".into())
    })
    .await?;
    Ok(codes)
}

pub async fn remove(app: &App, operator: &Operator, password: &str) -> Result<()> {
    lockout::confirm(app, operator, password).await?;
    let removal = users::edit(app, operator, Action::ManageOwnAccount, &operator.user_id, |account| {
        (account.totp_secret, account.recovery_codes) = (None, String::new());
        Ok("Removed their second factor".into())
    });
    removal.await.map(drop)
}

/// The second step of signing in, with a code from the app or a recovery code. Either works once.
pub async fn check(app: &App, client: Client, user_id: &str, code: &str) -> Result<User> {
    let address = limits::address_partition(app, &client);
    limits::refuse_if_exhausted(app.limits.window(Budget::Login), &address)?;
    let (code, now) = (normalise(code), app.now());
    let use_up = move |account: &mut Account| {
        let step = account.totp_secret.as_ref().and_then(|secret| step_of(secret, &code, now));
        if let Some(step) = step.filter(|step| *step > account.totp_step) {
            account.totp_step = step;
            return true;
        }
        let hash = secret::hash(&code);
        let (used, left): (Vec<&str>, Vec<&str>) =
            account.recovery_codes.split_whitespace().partition(|kept| secret::equal(kept, &hash));
        let was_one = !used.is_empty();
        account.recovery_codes = left.join(" ");
        was_one
    };
    let email = users::find(&app.store, user_id).await?.user.email;
    if let Some(user) =
        lockout::decide(app, client, &email, Some(user_id.to_owned()), Purpose::SecondFactor, use_up).await?
    {
        return Ok(user);
    }
    limits::spend(app, Budget::Login, &address).await?;
    Err(lockout::refusal(app, "The code"))
}
