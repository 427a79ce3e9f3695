//! Looks after the database as a whole: retention, migrations, backups, restores and copies.

pub mod backup;
mod expired_rows;
mod hold;
mod migrations;
pub mod restore;
mod retention;
pub mod transfer;

pub use migrations::{SchemaStatus, schema_status};
