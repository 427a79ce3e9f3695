//! Replaces an SQLite database with a backup. The backup is copied beside the database, and is checked, upgraded and put
//! on hold there, so a restore that fails has changed nothing.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::FlockOperation;
use rustix::io::Errno;
use weir_common::error::{Code, Error, Result};
use weir_edge::Clock;
use weir_model::{Action, RestoreHold, Timestamp};

use super::backup::{database_file, first_damage, open, sync_folder_of, unwritable};
use super::{SchemaStatus, schema_status};
use crate::Store;
use crate::audits::NewAudit;
use crate::scratch::ScratchFolder;

/// SQLite keeps a database's latest changes in a file whose name has this suffix. A log that belongs to another database
/// would corrupt it, so the two always move together.
const LOG: &str = "-wal";
const LOG_INDEX: &str = "-shm";
const JOURNAL: &str = "-journal";

/// Where a backup is read from.
pub enum BackupSource<'a> {
    File(&'a Path),
    Stream(&'a mut dyn Read),
}

pub struct Restored {
    pub database: PathBuf,
    /// Where the database that was replaced has been moved to, if there was one.
    pub moved_aside: Option<PathBuf>,
    pub hold: RestoreHold,
}

/// Restores a backup to the database that `url` names. `actor` is the name for the audit.
pub async fn restore(url: &str, source: BackupSource<'_>, actor: &str, clock: Clock) -> Result<Restored> {
    let database = database_file(url)?;
    // A link is followed even if its target has been lost, since that is where the database belongs.
    let database = database.read_link().map_or(database.clone(), |target| database.with_file_name("").join(target));
    let database = database.canonicalize().or_else(|_| std::path::absolute(&database)).map_err(Error::internal)?;
    let folder = database.parent().unwrap_or(&database).to_owned();
    std::fs::create_dir_all(&folder).map_err(|error| unwritable(&database, &error))?;
    // Closing any other descriptor of the database would drop the lock, so the backup must be another file.
    if let BackupSource::File(file) = source
        && is_same_file(file, &database)
    {
        let detail =
            "That file is the database itself. Name a backup. To put the database on hold as it is, run `weir hold`.";
        return Err(Error::invalid(Code::NotABackup, detail));
    }
    let _lock = lock_if_unused(&database)?;

    let staging = ScratchFolder::new_in(&folder).map_err(|error| unwritable(&database, &error))?;
    let staged = staging.database_file();
    stage(source, &staged)?;
    let hold = prepare(&staged, actor, clock.clone()).await?;

    // A restore is often run as root, and the server must still be able to open the file. Anyone else owns it already.
    if let Ok(before) = database.metadata().or_else(|_| folder.metadata()) {
        std::os::unix::fs::chown(&staged, Some(before.uid()), Some(before.gid())).ok();
    }
    let aside = database.with_added_extension(format!("before-restore-{}", Timestamp(clock.unix_ms()).for_file_name()));
    let was_moved = swap(&staged, &database, &aside).map_err(|error| unwritable(&database, &error))?;
    Ok(Restored { database, moved_aside: was_moved.then_some(aside), hold })
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    identity(one).is_some() && identity(one) == identity(other)
}

/// Fails if any process has the database open, and keeps others from using it until the file is dropped. SQLite holds a
/// lock for as long as it has a database open. That lock is tested directly, since the database may be damaged.
fn lock_if_unused(database: &Path) -> Result<Option<File>> {
    let file = match File::options().read(true).write(true).open(database) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.map_err(|error| unwritable(database, &error))?,
    };
    match rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
        Ok(()) => Ok(Some(file)),
        Err(Errno::AGAIN | Errno::ACCESS) => {
            let detail = format!(
                "{} is in use, and nothing was changed. Stop Weir, and any other program that has it open.",
                database.display()
            );
            Err(Error::conflict(Code::DatabaseInUse, detail))
        }
        Err(error) => Err(unwritable(database, &error.into())),
    }
}

/// Copies the backup. A database that was moved aside may have a log with its latest changes, which is copied too.
fn stage(source: BackupSource<'_>, staged: &Path) -> Result<()> {
    let copy = |from: &mut dyn Read, to: &Path| {
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(to)?;
        std::io::copy(from, &mut file).and_then(|_| file.sync_all())
    };
    let name = match source {
        BackupSource::File(file) => file.display().to_string(),
        BackupSource::Stream(_) => "the backup".into(),
    };
    let copied = match source {
        BackupSource::Stream(stream) => copy(stream, staged),
        BackupSource::File(file) => File::open(file).and_then(|mut it| copy(&mut it, staged)).and_then(|()| {
            let log = if_present(File::open(with_suffix(file, LOG)))?;
            log.map_or(Ok(()), |mut log| copy(&mut log, &with_suffix(staged, LOG)))
        }),
    };
    copied.map_err(|error| {
        Error::invalid(Code::NotABackup, format!("Cannot copy {name}, and nothing was changed: {error}."))
    })
}

/// Checks the staged copy, upgrades it, and puts it on hold. Afterwards all of its data is in its one file.
async fn prepare(staged: &Path, actor: &str, clock: Clock) -> Result<RestoreHold> {
    if let Some(damage) = first_damage(&open(staged)?)? {
        let detail = format!(
            "The backup is damaged, or is no SQLite database, and nothing was changed. Unpack it if it is compressed, or \
             try an earlier one. SQLite says: {damage}"
        );
        return Err(Error::invalid(Code::NotABackup, detail));
    }
    let url = format!("sqlite://{}", weir_model::links::escape(&staged.to_string_lossy()));
    if let SchemaStatus::Missing(_) = schema_status(&url).await? {
        return Err(Error::invalid(Code::NotABackup, "That is no backup of Weir, and nothing was changed."));
    }
    let store = Store::open(&url, 1, None, clock).await?;
    let held = store.put_on_hold(NewAudit::new(Action::Restore, actor)).await;
    store.close().await;
    if with_suffix(staged, LOG).metadata().is_ok_and(|log| log.len() > 0) {
        return Err(Error::unavailable(
            Code::StorageFailed,
            "The restored copy could not be saved, and nothing was changed.",
        ));
    }
    held
}

/// Moves the database and its log aside, and the staged copy into its place. Returns false if there was no database.
fn swap(staged: &Path, database: &Path, aside: &Path) -> std::io::Result<bool> {
    if aside.exists() {
        return Err(std::io::Error::other("another restore has just been made, so try again"));
    }
    let was_moved = if_present(std::fs::rename(database, aside))?.is_some();
    for suffix in [LOG, JOURNAL] {
        if_present(std::fs::rename(with_suffix(database, suffix), with_suffix(aside, suffix)))?;
    }
    if_present(std::fs::remove_file(with_suffix(database, LOG_INDEX)))?;
    sync_folder_of(database)?;
    std::fs::rename(staged, database)?;
    sync_folder_of(database).map(|()| was_moved)
}

fn with_suffix(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn if_present<T>(outcome: std::io::Result<T>) -> std::io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
