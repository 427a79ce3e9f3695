//! Sign-ins, kept in the database behind tower-sessions' signed cookie.

use serde::{Deserialize, Serialize};
use tower_sessions::Session;
use tower_sessions::session::Id;
use weir_edge::Client;
use weir_model::{SignIn, Timestamp, User};

use super::{Operator, Via};
use crate::app::App;
use crate::error::Result;
use crate::secret;
use crate::text::cut;

pub const IDLE_SECONDS: i64 = 8 * Timestamp::HOUR;
pub const LIFE_SECONDS: i64 = 7 * Timestamp::DAY;
const SECOND_FACTOR_SECONDS: i64 = 10 * Timestamp::MINUTE;
pub(super) const FIELD: &str = "signIn";

/// What a session record holds.
#[derive(Serialize, Deserialize)]
pub(super) struct Held {
    pub user_id: String,
    pub complete: bool,
    pub address: String,
    pub user_agent: String,
}

/// Who a cookie belongs to.
#[derive(Clone, Debug)]
pub enum Visitor {
    SignedIn(Operator),
    /// Has given the password, and owes a code.
    Halfway {
        user_id: String,
    },
}

pub(super) fn stored_id(id: &Id) -> String {
    secret::hash(&id.to_string())
}

pub fn is_live(sign_in: &SignIn, now: Timestamp) -> bool {
    let life = if sign_in.complete { LIFE_SECONDS } else { SECOND_FACTOR_SECONDS };
    now.seconds_since(sign_in.created_at) < life && now.seconds_since(sign_in.last_seen_at) < IDLE_SECONDS
}

/// Starts a sign-in under a new id, and ends the one that the browser had.
pub async fn start(session: &Session, user: &User, complete: bool, client: &Client, user_agent: &str) -> Result<()> {
    let held =
        Held { user_id: user.id.clone(), complete, address: client.to_string(), user_agent: cut(user_agent, 200) };
    session.cycle_id().await?;
    session.insert(FIELD, held).await?;
    // Now, so that a failure is answered like any other.
    Ok(session.save().await?)
}

pub async fn visitor(app: &App, session: &Session, client: Client) -> Result<Option<Visitor>> {
    // There is an id only if the cookie's signature held, so a forged cookie costs no query.
    let Some(id) = session.id().as_ref().map(stored_id) else { return Ok(None) };
    let Some(held) = session.get::<Held>(FIELD).await? else { return Ok(None) };
    Ok(enabled_user(app, &held.user_id).await?.map(|user| match held.complete {
        true => Visitor::SignedIn(Operator::new(&user, Via::SignIn { id }, client)),
        false => Visitor::Halfway { user_id: user.id },
    }))
}

async fn enabled_user(app: &App, id: &str) -> Result<Option<User>> {
    let user = match app.store.directory().users.get(id).cloned() {
        Some(user) => Some(user),
        // A command or another replica may have created the user a moment ago.
        None => app.store.account(id).await?.map(|account| account.user),
    };
    Ok(user.filter(|user| !user.disabled))
}

/// Extends the idle time, at most once a minute. Pages stay readable if that cannot be written.
pub async fn touch(app: &App, operator: &Operator) {
    if let Some(id) = operator.sign_in_id().filter(|id| app.pacer.is_due(id, 60)).map(str::to_owned) {
        app.store.write(move |tx| async move { tx.touch_sign_in(&id).await }).await.ok();
    }
}

/// Whether an operator who was admitted earlier, as on a circuit, would be admitted now as they were then.
pub async fn still_holds(app: &App, operator: &Operator) -> bool {
    let (directory, now) = (app.store.directory(), app.now());
    let is_unchanged = |user: Option<User>| user.is_some_and(|user| user.role == operator.role);
    if !enabled_user(app, &operator.user_id).await.is_ok_and(is_unchanged)
        || super::second_factor::is_owed(app, operator)
    {
        return false;
    }
    match &operator.via {
        // An outage signs nobody out.
        Via::SignIn { id } => {
            app.store.sign_in(id).await.map_or(true, |found| found.is_some_and(|found| is_live(&found, now)))
        }
        Via::Token { id, .. } => {
            directory.credentials.get(id).is_some_and(|token| super::credentials::is_live(token, now))
        }
        Via::Mcp { .. } | Via::CommandLine => false,
    }
}
