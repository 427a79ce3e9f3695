use std::ops::Deref;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use weir_edge::Clock;
use weir_model::Timestamp;

use super::db::{Db, Source};
use super::effects::Effects;
use crate::error::Result;

/// Advisory locks of the two-key form, in a range of our own.
const ALL_SESSIONS: &str = "22337, 0";
const ACCOUNTS: &str = "22337, 1";
const ONE_SESSION: &str = "22338";

/// An open transaction, which also reads as a [`Db`].
#[derive(Clone)]
pub struct Tx(Arc<Inner>);

struct Inner {
    db: Db,
    clock: Clock,
    effects: Mutex<Effects>,
}

impl Tx {
    pub(super) fn new(source: Source, clock: Clock) -> Self {
        Self(Arc::new(Inner { db: Db::new(source), clock, effects: Mutex::default() }))
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(self.0.clock.unix_ms())
    }

    pub(super) fn effects(&self) -> MutexGuard<'_, Effects> {
        self.0.effects.lock()
    }

    /// Whatever changes a session's order, at any endpoint, takes this first. Claims do not need it.
    pub async fn lock_session(&self, session_id: &str) -> Result<()> {
        if self.is_shared() {
            let sql = format!(
                "SELECT pg_advisory_xact_lock_shared({ALL_SESSIONS}), pg_advisory_xact_lock({ONE_SESSION}, hashtext($1))"
            );
            self.execute(&sql, &[&session_id]).await?;
        }
        Ok(())
    }

    /// For work across many sessions, which would deadlock if it locked them one by one.
    pub async fn lock_all_sessions(&self) -> Result<()> {
        self.lock(ALL_SESSIONS).await
    }

    /// For rules that span rows, such as that one Owner must remain.
    pub async fn lock_accounts(&self) -> Result<()> {
        self.lock(ACCOUNTS).await
    }

    async fn lock(&self, key: &str) -> Result<()> {
        if self.is_shared() {
            self.execute(&format!("SELECT pg_advisory_xact_lock({key})"), &[]).await?;
        }
        Ok(())
    }

    /// Runs a statement that changes what the [`super::Directory`] holds. False if it changed no row.
    pub(super) async fn change_directory(&self, sql: &str, params: super::db::Params<'_>) -> Result<bool> {
        let changed = self.execute(sql, params).await? > 0;
        self.effects().changes.directory |= changed;
        Ok(changed)
    }
}

impl Deref for Tx {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.0.db
    }
}
