//! Takes backups of an SQLite database on a schedule, and reports on them. The files in the folder are the record of
//! which backups exist, so a restart or a restore cannot make that record wrong.

use std::cmp::Reverse;
use std::io::ErrorKind;
use std::path::Path;

use parking_lot::Mutex;
use weir_access::rights::{Authorized, to};
use weir_common::error::{Code, Error, Result};
use weir_common::secret::{SigningKey, hash_all};
use weir_model::{Action, BackupFile, BackupReport, HeldWork, Timestamp, format};
use weir_settings::{BackupSettings, Settings};
use weir_store::Store;
use weir_store::audits::NewAudit;
use weir_store::maintenance::backup::{PARTIAL_EXTENSION, Pace, bytes_lacking, write_backup};
use weir_store::scratch::remove_abandoned;

const PREFIX: &str = "weir-";
const EXTENSION: &str = ".db";
const INSTALLATION_ID_LENGTH: usize = 8;
/// The wait after a failure starts at a minute, and doubles at most this often.
const MAX_DOUBLINGS: u32 = 6;
/// A backup is late once half of its interval has passed since it was due, within these bounds.
const LEAST_LATE_SECONDS: i64 = 10 * Timestamp::MINUTE;
const MOST_LATE_SECONDS: i64 = 6 * Timestamp::HOUR;

/// The service that takes scheduled backups.
pub struct Backups {
    store: Store,
    database_url: String,
    /// It is part of each backup's name. A server that starts on an empty database, because its disk was lost, therefore
    /// never replaces the backups that are needed then.
    installation_id: String,
    /// `None` if backups are not scheduled.
    settings: Option<BackupSettings>,
    progress: Mutex<Progress>,
}

/// What only this process knows about its backups.
#[derive(Clone)]
struct Progress {
    /// Since when backups have been possible: the start of the process, or the end of a hold.
    possible_since: Timestamp,
    running_since: Option<Timestamp>,
    failure: Option<Failure>,
}

#[derive(Clone)]
struct Failure {
    at: Timestamp,
    times_in_a_row: u32,
    detail: String,
}

impl Backups {
    pub fn new(store: Store, settings: &Settings, key: &SigningKey) -> Self {
        let mut installation_id = hash_all(&[key.sign("installation id").as_ref()]);
        installation_id.truncate(INSTALLATION_ID_LENGTH);
        let progress = Mutex::new(Progress { possible_since: store.now(), running_since: None, failure: None });
        Self {
            store,
            database_url: settings.database_url.clone(),
            installation_id,
            settings: settings.backups.clone(),
            progress,
        }
    }

    /// Returns `None` if backups are not scheduled.
    pub async fn report(&self, _: &Authorized<to::View>) -> Option<BackupReport> {
        let settings = self.settings.as_ref()?;
        let progress = self.progress.lock().clone();
        // A folder that cannot be read makes the next backup due, and that backup's failure says why.
        let Listing { backups, of_other_installations, .. } =
            list(&settings.directory, &self.installation_id).await.unwrap_or_default();
        let now = self.store.now();
        let every_seconds = (settings.every_hours * Timestamp::HOUR as f64) as i64;
        let last_at = backups.iter().map(|backup| backup.taken_at).find(|at| *at <= now);
        // A backup from before a restore is of the database that was replaced.
        let restored_at = self.store.directory().restore_hold.restored_at;
        let is_current = |at: &Timestamp| restored_at.is_none_or(|restored_at| at.seconds_since(restored_at) >= 0);
        let due_at = last_at.filter(is_current).map_or(progress.possible_since, |at| at.plus_seconds(every_seconds));
        let retry_at = progress.failure.as_ref().map(|failure| {
            let wait = Timestamp::MINUTE << (failure.times_in_a_row - 1).min(MAX_DOUBLINGS);
            failure.at.plus_seconds(wait.min(every_seconds))
        });
        let is_on_hold = self.store.is_on_hold(HeldWork::Backups);
        let overdue_seconds = now.seconds_since(due_at.max(progress.possible_since));
        let is_late =
            !is_on_hold && overdue_seconds >= (every_seconds / 2).clamp(LEAST_LATE_SECONDS, MOST_LATE_SECONDS);
        let last =
            last_at.map_or("There is none yet.".into(), |at| format!("The last good one is from {}.", format::utc(at)));
        let problem = match progress.failure {
            Some(failure) => Some(format!("The backup has failed. {} {last}", failure.detail)),
            None => is_late.then(|| format!("The backup is {} late. {last}", format::rough_duration(overdue_seconds))),
        };
        Some(BackupReport {
            directory: settings.directory.display().to_string(),
            every_hours: settings.every_hours,
            keep: settings.keep,
            backups,
            of_other_installations,
            running_since: progress.running_since,
            next_at: Some(retry_at.unwrap_or(due_at)).filter(|_| progress.running_since.is_none() && !is_on_hold),
            problem,
        })
    }

    /// Takes a backup if one is due. A failure is kept for the report, and is not returned.
    pub async fn take_if_due(&self) -> Result<()> {
        let now = self.store.now();
        if self.store.is_on_hold(HeldWork::Backups) {
            self.progress.lock().possible_since = now;
        }
        let next_at = self.report(&Authorized::system()).await.and_then(|report| report.next_at);
        let Some(settings) = self.settings.as_ref().filter(|_| next_at.is_some_and(|at| at <= now)) else {
            return Ok(());
        };
        let name = format!("{PREFIX}{}-{}{EXTENSION}", now.for_file_name(), self.installation_id);
        self.progress.lock().running_since = Some(now);
        let outcome = self.take(settings, &name).await;
        self.record_outcome(outcome.as_ref().err());
        if outcome.is_err() {
            return Ok(());
        }
        tracing::info!(target: "weir::backups", file = name, seconds = self.store.now().seconds_since(now), "backup written");
        let audit = NewAudit::new(Action::Backup, "Weir").with_comment(format!("Wrote the backup {name}"));
        self.store.write(move |tx| async move { tx.audit(audit).await }).await
    }

    fn record_outcome(&self, error: Option<&Error>) {
        let mut progress = self.progress.lock();
        let times_before = progress.failure.as_ref().map_or(0, |failure| failure.times_in_a_row);
        progress.running_since = None;
        progress.failure = error.map(|error| {
            tracing::error!(target: "weir::backups", error = error.with_cause(), "the backup failed, and will be tried again");
            Failure { at: self.store.now(), times_in_a_row: times_before + 1, detail: error.with_cause() }
        });
    }

    /// Writes one backup, and deletes those beyond `Backup:Keep`. They go first only if that makes the room for the new
    /// one, and the newest never does.
    async fn take(&self, settings: &BackupSettings, name: &str) -> Result<()> {
        let folder = &settings.directory;
        tokio::fs::create_dir_all(folder).await.map_err(|error| unusable(folder, &error))?;
        remove_abandoned(folder);
        let Listing { backups, partial, .. } = list(folder, &self.installation_id).await?;
        delete(folder, partial.iter()).await?;

        let surplus = backups.get(settings.keep - 1..).unwrap_or_default();
        let may_go_first = backups.get((settings.keep - 1).max(1)..).unwrap_or_default();
        let lacking = bytes_lacking(&self.database_url, folder)?;
        if (1..=may_go_first.iter().map(|backup| backup.bytes).sum()).contains(&lacking) {
            delete(folder, may_go_first.iter().map(|backup| &backup.name)).await?;
        }
        write_backup(&self.database_url, &folder.join(name), Pace::InBackground).await?;
        delete(folder, surplus.iter().map(|backup| &backup.name)).await
    }
}

/// The files in the folder that this installation's scheduled backups have written. No other file is ever touched.
#[derive(Default)]
struct Listing {
    /// Newest first.
    backups: Vec<BackupFile>,
    /// What a backup has left when its process was killed.
    partial: Vec<String>,
    of_other_installations: usize,
}

async fn list(folder: &Path, installation_id: &str) -> Result<Listing> {
    let reading = async {
        let mut listing = Listing::default();
        let mut entries = tokio::fs::read_dir(folder).await?;
        while let Some(entry) = entries.next_entry().await? {
            let name = entry.file_name().to_string_lossy().into_owned();
            let Some((stem, rest)) = name.strip_prefix(PREFIX).and_then(|it| it.split_once(EXTENSION)) else {
                continue;
            };
            let Some((time, installation)) = stem.split_once('-') else { continue };
            let Some(taken_at) = time.parse::<Timestamp>().ok().filter(|at| at.for_file_name() == time) else {
                continue;
            };
            if installation != installation_id {
                listing.of_other_installations += usize::from(rest.is_empty());
            } else if rest.is_empty() {
                // A backup may be deleted while it is being listed.
                let Ok(metadata) = entry.metadata().await else { continue };
                listing.backups.push(BackupFile { name, taken_at, bytes: metadata.len() as i64 });
            } else if rest.trim_start_matches('.').starts_with(PARTIAL_EXTENSION) {
                listing.partial.push(name);
            }
        }
        listing.backups.sort_by_key(|backup| Reverse(backup.taken_at));
        Ok(listing)
    };
    reading.await.map_err(|error| unusable(folder, &error))
}

async fn delete(folder: &Path, names: impl Iterator<Item = &String>) -> Result<()> {
    for name in names {
        match tokio::fs::remove_file(folder.join(name)).await {
            Ok(()) => tracing::info!(target: "weir::backups", file = name, "backup deleted"),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(unusable(folder, &error)),
        }
    }
    Ok(())
}

fn unusable(folder: &Path, error: &std::io::Error) -> Error {
    Error::invalid(Code::FileUnwritable, format!("Cannot use {}: {error}. Check Backup:Directory.", folder.display()))
}
