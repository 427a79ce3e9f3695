//! Turns the database's errors into ours.

use sqlx::migrate::MigrateError;

use crate::error::Error;

/// The code of a transaction that lost a race, and can simply run again.
pub(super) const CONTENDED: &str = "database_contended";

pub(super) fn unreachable() -> Error {
    Error::unavailable("database_unavailable", "The database cannot be reached. Try again shortly.")
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls, WorkerCrashed};
        let full = || Error::unavailable("storage_full", "The database cannot write to its disk. Free some space.");
        let known = match &error {
            Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed => Some(unreachable()),
            Database(failure) if failure.try_downcast_ref::<sqlx::sqlite::SqliteError>().is_some() => {
                const BUSY: u32 = 5;
                const IO: u32 = 10;
                const FULL: u32 = 13;
                const CANNOT_OPEN: u32 = 14;
                match failure.code().and_then(|code| code.parse::<u32>().ok()).map(|extended| extended & 0xff) {
                    Some(FULL | IO) => Some(full()),
                    Some(BUSY | CANNOT_OPEN) => Some(unreachable()),
                    _ => None,
                }
            }
            Database(failure) => match failure.code().as_deref().unwrap_or_default() {
                "53100" => Some(full()),
                "40001" | "40P01" => Some(Error::unavailable(CONTENDED, "The database is busy. Try again shortly.")),
                // Connection, resources, shutdown, I/O, and a primary that has become a standby.
                code if ["08", "53", "57", "58", "25006"].iter().any(|class| code.starts_with(class)) => {
                    Some(unreachable())
                }
                _ => None,
            },
            _ => None,
        };
        known.map_or_else(|| Error::internal(&error), |known| known.because(&error))
    }
}

impl From<MigrateError> for Error {
    fn from(error: MigrateError) -> Self {
        match error {
            MigrateError::VersionMissing(version) => Error::conflict(
                "schema_too_new",
                format!(
                    "A newer Weir has upgraded this database (migration {version}). Run that version, or restore a backup."
                ),
            ),
            other => Error::unavailable("migration_failed", "The database could not be migrated.").because(other),
        }
    }
}
