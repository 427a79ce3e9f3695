//! Writes a checked copy of a live SQLite database, without filling the disk or starving the server of CPU.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags};
use sqlx::sqlite::SqliteConnectOptions;
use tempfile::TempPath;
use tokio_util::sync::CancellationToken;
use weir_common::error::{Code, Error, Result};
use weir_model::format;

use crate::disk::{DiskSpace, SMALLEST_RESERVE, reserve_for};
use crate::sql::errors::{DbError, DbResult};
use crate::sql::statement;
use crate::sqlite::{BUSY_TIMEOUT, create_privately};

/// A backup has this suffix until it is complete, checked and on disk.
pub const PARTIAL_EXTENSION: &str = "partial";
/// A backup works for this long between its pauses, and between its looks at the free space.
const TIME_SLICE: Duration = Duration::from_millis(10);
const STEPS_BETWEEN_CLOCK_READS: i32 = 200;

/// How much of the processor a backup takes.
#[derive(Clone, Copy)]
pub enum Pace {
    FullSpeed,
    /// It takes under half of the server's CPU quota, and of one core.
    InBackground,
}

/// The path of the SQLite file that `url` names, which need not exist.
pub(super) fn database_file(url: &str) -> Result<PathBuf> {
    if !url.starts_with("sqlite:") {
        let detail = "This command is for SQLite. Back PostgreSQL up with pg_dump. After restoring it, run `weir hold` \
            before you start Weir.";
        return Err(Error::invalid(Code::NotSqlite, detail));
    }
    Ok(url.parse::<SqliteConnectOptions>().map_err(DbError::from)?.get_filename().to_owned())
}

pub fn existing_file(url: &str) -> Result<PathBuf> {
    let file = database_file(url)?;
    if !file.exists() {
        let file = std::path::absolute(&file).unwrap_or(file);
        let detail = format!("There is no database at {}. Check the folder and Database:Url.", file.display());
        return Err(Error::not_found(Code::NoDatabase, detail));
    }
    Ok(file)
}

/// Writes a backup to `file`, which gets its name only once it has passed SQLite's integrity check. Dropping the future
/// stops the backup, and removes what it has written.
pub async fn write_backup(url: &str, file: &Path, pace: Pace) -> Result<()> {
    let database = existing_file(url)?;
    if file.exists() {
        return Err(Error::conflict(Code::FileExists, format!("{} exists. Name a new file.", file.display())));
    }
    if file.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(Error::invalid(Code::NotAFile, format!("Name a file, such as {}weir.db.", file.display())));
    }
    let partial = std::path::absolute(file.with_added_extension(PARTIAL_EXTENSION)).map_err(Error::internal)?;
    std::fs::remove_file(&partial).ok();
    create_privately(&partial)?;
    let partial = TempPath::try_from_path(partial).map_err(Error::internal)?;
    let stop = CancellationToken::new();
    let _stop_on_drop = stop.clone().drop_guard();
    let target = partial.to_path_buf();
    let copying = tokio::task::spawn_blocking(move || copy_and_check(&database, &target, pace, &stop));
    copying.await.map_err(Error::internal)??;
    let renamed = partial.persist(file).map_err(|error| error.error).and_then(|()| sync_folder_of(file));
    renamed.map_err(|error| unwritable(file, &error))
}

/// How many bytes a folder lacks for a backup of the database. It is 0 if the backup fits.
pub fn bytes_lacking(url: &str, folder: &Path) -> Result<i64> {
    let database = existing_file(url)?;
    let needed = used_bytes(&open(&database)?)? + bytes_to_keep_free(&database, folder)?;
    Ok((needed - DiskSpace::of(folder)?.available_bytes).max(0))
}

fn copy_and_check(database: &Path, target: &Path, pace: Pace, stop: &CancellationToken) -> Result<()> {
    statement!(WRITE_COPY, sqlite: "VACUUM INTO ?1");
    let mut source = open(database)?;
    let bytes = used_bytes(&source)?;
    let kept_free = bytes_to_keep_free(database, target)?;
    let no_space = |available_bytes| {
        let detail = format!(
            "There is no room for a backup of {} in {}, which has {} free and must keep {}. Free some space there, or use \
             another disk.",
            format::bytes(bytes),
            target.parent().unwrap_or(target).display(),
            format::bytes(available_bytes),
            format::bytes(kept_free)
        );
        Error::unavailable(Code::StorageFull, detail)
    };
    let available_bytes = DiskSpace::of(target)?.available_bytes;
    if available_bytes < bytes + kept_free {
        return Err(no_space(available_bytes));
    }

    // Something else may fill the disk meanwhile, as the write-ahead log does, which cannot be emptied during the copy.
    let (watched, stopped) = (target.to_owned(), stop.clone());
    let is_short = move || DiskSpace::of(&watched).is_ok_and(|space| space.available_bytes < kept_free * 3 / 4);
    interrupt_when(&mut source, pace, move || stopped.is_cancelled() || is_short())?;
    match source.execute(WRITE_COPY.sqlite, [target.to_string_lossy()]) {
        Err(error)
            if matches!(error.sqlite_error_code(), Some(ErrorCode::OperationInterrupted | ErrorCode::DiskFull)) =>
        {
            return Err(no_space(DiskSpace::of(target)?.available_bytes));
        }
        copied => copied.map_err(DbError::from)?,
    };
    drop(source);
    File::open(target).and_then(|file| file.sync_all()).map_err(|error| unwritable(target, &error))?;

    let mut copy = open(target)?;
    let stopped = stop.clone();
    interrupt_when(&mut copy, pace, move || stopped.is_cancelled())?;
    match first_damage(&copy)? {
        None => Ok(()),
        Some(damage) => Err(Error::unavailable(
            Code::DatabaseDamaged,
            format!("The copy failed SQLite's integrity check, so the database or a disk is damaged: {damage}"),
        )),
    }
}

/// Opens an existing file. Its name is never read as a URI.
pub(super) fn open(file: &Path) -> DbResult<Connection> {
    let file = std::path::absolute(file).map_err(Error::internal)?;
    let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
}

/// Runs SQLite's integrity check, which reads every page and compares every index with its table.
pub(super) fn first_damage(connection: &Connection) -> DbResult<Option<String>> {
    statement!(CHECK_INTEGRITY, sqlite: "PRAGMA integrity_check(1)");
    let checking = connection
        .execute_batch("PRAGMA cache_size = -16000")
        .and_then(|()| connection.query_row(CHECK_INTEGRITY.sqlite, [], |row| row.get::<_, String>(0)));
    match checking {
        Ok(finding) => Ok((finding != "ok").then(|| finding.replace('\n', " "))),
        Err(error)
            if matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) =>
        {
            Ok(Some(error.to_string()))
        }
        Err(error) => Err(error.into()),
    }
}

fn used_bytes(connection: &Connection) -> DbResult<i64> {
    statement!(
        USED_BYTES,
        sqlite: "SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_page_size, pragma_freelist_count"
    );
    Ok(connection.query_row(USED_BYTES.sqlite, [], |row| row.get(0))?)
}

/// On the database's own disk a backup leaves twice the reserve, so that it never causes a publish to be refused.
fn bytes_to_keep_free(database: &Path, target: &Path) -> Result<i64> {
    let device = |path: &Path| path.metadata().map(|it| it.dev()).map_err(|error| unwritable(path, &error));
    let reserve = reserve_for(DiskSpace::of(target)?.total_bytes);
    Ok(if device(database)? == device(target)? { 2 * reserve } else { reserve.min(SMALLEST_RESERVE) })
}

/// Paces the connection's statements, and interrupts them once `should_stop` returns true.
fn interrupt_when(
    connection: &mut Connection,
    pace: Pace,
    should_stop: impl Fn() -> bool + Send + 'static,
) -> DbResult<()> {
    let pause = match pace {
        Pace::FullSpeed => Duration::ZERO,
        Pace::InBackground => TIME_SLICE.mul_f64(2.5 / weir_edge::cpu_quota().clamp(0.05, 1.0) - 1.0),
    };
    let mut slice_began = Instant::now();
    let on_progress = move || {
        if slice_began.elapsed() < TIME_SLICE {
            return false;
        }
        std::thread::sleep(pause);
        slice_began = Instant::now();
        should_stop()
    };
    Ok(connection.progress_handler(STEPS_BETWEEN_CLOCK_READS, Some(on_progress))?)
}

/// Makes a rename durable.
pub(super) fn sync_folder_of(file: &Path) -> std::io::Result<()> {
    File::open(std::path::absolute(file)?.with_file_name("."))?.sync_all()
}

pub(super) fn unwritable(file: &Path, error: &std::io::Error) -> Error {
    Error::invalid(Code::FileUnwritable, format!("Cannot write {}: {error}.", file.display()))
}
