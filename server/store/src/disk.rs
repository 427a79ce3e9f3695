//! Tracks how much free space the database has. As the disk fills, writes are refused in stages, starting with
//! publishes, so that a reserve is left for settles, sign-ins and purges.

use std::path::Path;

use parking_lot::Mutex;
use weir_common::error::{Code, Error, Result};
use weir_model::Timestamp;

use crate::sql::record::record;
use crate::sql::{errors, statement};
use crate::{Db, Store, Tx};

/// Enough for a write-ahead log of the usual size, and as much again for settles, sign-ins and purges.
pub(crate) const SMALLEST_RESERVE: i64 = 32 << 20;
const LARGEST_RESERVE: i64 = 1 << 30;

#[derive(Clone, Copy, Debug)]
pub struct DiskUsage {
    pub file_bytes: i64,
    /// On SQLite, this leaves out the log and the free pages.
    pub used_bytes: i64,
    /// How much more data fits once the writes in progress have ended, if that is known.
    pub free_bytes: Option<i64>,
    pub reserve_bytes: i64,
    /// Rewriting SQLite's file needs space for one copy of the data beside it, and for another in the log.
    pub has_space_to_rewrite: bool,
}

/// The size of a file system, and how much of it is free.
pub(crate) struct DiskSpace {
    pub total_bytes: i64,
    pub available_bytes: i64,
}

impl DiskSpace {
    /// Measures the file system that holds `path`.
    pub fn of(path: &Path) -> Result<Self> {
        let disk = rustix::fs::statvfs(path).map_err(|error| errors::io_error().because(error))?;
        // A file system may report the largest integer for "no limit". Cap it, so that sums of these cannot overflow.
        let bytes_of = |blocks: u64| blocks.saturating_mul(disk.f_frsize).min(1 << 60) as i64;
        // A file system that does not know its size reports zero blocks, which is treated as unlimited.
        let [total_bytes, available_bytes] =
            if disk.f_blocks == 0 { [u64::MAX; 2] } else { [disk.f_blocks, disk.f_bavail] }.map(bytes_of);
        Ok(Self { total_bytes, available_bytes })
    }
}

/// The database's size in one hour, from which its growth is estimated.
pub struct StorageSample {
    pub at: Timestamp,
    pub used_bytes: i64,
}

record!(StorageSample { at, used_bytes });

/// The free space at the latest measurement, less an estimate of what has been written since. Measuring on a timer
/// alone would be too slow, because publishers can fill a small disk between two ticks.
#[derive(Default)]
pub(crate) struct FreeSpace(Mutex<Estimate>);

#[derive(Default)]
struct Estimate {
    free_bytes: i64,
    reserve_bytes: i64,
    uncommitted_bytes: i64,
}

/// Space for a write that has not been committed yet.
pub struct Reservation<'a> {
    space: &'a FreeSpace,
    bytes: i64,
}

/// The kinds of write with which agents can grow the database, in the order in which they are refused as the disk
/// fills. The space that is left after that is for sign-ins, alerts and purges.
#[derive(Clone, Copy)]
pub enum WritePurpose {
    Publish,
    /// Events that an agent publishes with a settle, and the search index. These are allowed for longer than other
    /// publishes, because otherwise a backlog could not be worked off.
    FollowUp,
    Delivery,
    /// The errors of messages that were delivered before deliveries stopped, and the steps of jobs.
    Failure,
}

impl WritePurpose {
    /// The free space at or below which this kind of write is refused.
    fn threshold(self, reserve_bytes: i64) -> i64 {
        match self {
            Self::Publish => reserve_bytes,
            Self::FollowUp => reserve_bytes / 2,
            Self::Delivery => reserve_bytes.min(SMALLEST_RESERVE) / 2,
            Self::Failure => reserve_bytes.min(SMALLEST_RESERVE) / 3,
        }
    }
}

impl DiskUsage {
    pub fn refuses(self, purpose: WritePurpose) -> bool {
        self.reserve_bytes > 0 && self.free_bytes.is_some_and(|free| free <= purpose.threshold(self.reserve_bytes))
    }
}

impl Store {
    pub fn knows_free_space(&self) -> bool {
        !self.is_postgres() || self.0.max_bytes.is_some()
    }

    pub async fn disk_usage(&self) -> Result<DiskUsage> {
        statement!(DATABASE_SIZE, postgres: "SELECT pg_database_size(current_database())");
        let max_bytes = self.0.max_bytes;
        let Some(files) = self.files() else {
            let bytes = self.count(DATABASE_SIZE, &[]).await?;
            let free_bytes = max_bytes.map(|max| (max - bytes).max(0));
            return Ok(DiskUsage {
                file_bytes: bytes,
                used_bytes: bytes,
                free_bytes,
                reserve_bytes: 0,
                has_space_to_rewrite: false,
            });
        };
        let sizes = files.measure().await?;
        let max_bytes = max_bytes.unwrap_or(i64::MAX);
        let reserve_bytes = reserve_for(sizes.disk_bytes.min(max_bytes));
        let available_bytes = sizes.available_bytes.min(max_bytes - sizes.database_bytes - sizes.log_bytes);
        // Free pages take new data, but the log can grow only into the disk's own free space.
        let for_the_log = available_bytes + sizes.log_bytes;
        let free_bytes = (for_the_log + sizes.database_bytes - sizes.used_bytes).min(2 * for_the_log).max(0);
        if available_bytes < reserve_bytes * 3 / 4 {
            files.empty_log_soon();
        }
        let mut estimate = self.0.free_space.0.lock();
        *estimate = Estimate { free_bytes, reserve_bytes, ..*estimate };
        Ok(DiskUsage {
            file_bytes: sizes.database_bytes + sizes.log_bytes,
            used_bytes: sizes.used_bytes,
            free_bytes: Some((free_bytes - estimate.uncommitted_bytes).max(0)),
            reserve_bytes,
            has_space_to_rewrite: free_bytes.min(for_the_log) > 2 * sizes.used_bytes + reserve_bytes,
        })
    }

    /// Reserves space for a write, or fails if the disk is too full. Hold the reservation until the write has ended. On
    /// PostgreSQL there is no reservation, because its disk cannot be measured.
    pub async fn reserve_space(&self, bytes: i64, purpose: WritePurpose) -> Result<Option<Reservation<'_>>> {
        if bytes == 0 || self.is_postgres() {
            return Ok(None);
        }
        if let Some(reservation) = self.0.free_space.reserve(bytes, purpose) {
            return Ok(Some(reservation));
        }
        Box::pin(self.disk_usage()).await?;
        self.0.free_space.reserve(bytes, purpose).map(Some).ok_or_else(|| {
            let detail = "The database is nearly out of space. An Owner can purge \
                resolved messages under Settings, Storage, or enlarge the disk.";
            Error::unavailable(Code::StorageFull, detail)
        })
    }
}

/// A twentieth of the disk, within bounds. A disk too small for the smallest reserve keeps a third.
pub(crate) fn reserve_for(disk_bytes: i64) -> i64 {
    (disk_bytes / 20).clamp(SMALLEST_RESERVE, LARGEST_RESERVE).min(disk_bytes / 3)
}

impl FreeSpace {
    /// The decision ignores the write's size, so that all writes of one kind are refused at the same point. The last
    /// write that is admitted may therefore go below the threshold.
    fn reserve(&self, bytes: i64, purpose: WritePurpose) -> Option<Reservation<'_>> {
        let mut estimate = self.0.lock();
        (estimate.free_bytes - estimate.uncommitted_bytes > purpose.threshold(estimate.reserve_bytes)).then(|| {
            estimate.uncommitted_bytes += bytes;
            Reservation { space: self, bytes }
        })
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut estimate = self.space.0.lock();
        estimate.uncommitted_bytes -= self.bytes;
        estimate.free_bytes -= self.bytes;
    }
}

impl Db {
    /// The last sample taken at or before `at`, or the earliest sample if all are later.
    pub async fn storage_sample(&self, at: Timestamp) -> Result<Option<StorageSample>> {
        statement!(
            STORAGE_SAMPLE,
            "SELECT * FROM storage_samples
            WHERE at = coalesce(
                (SELECT max(at) FROM storage_samples WHERE at <= $1),
                (SELECT min(at) FROM storage_samples))"
        );
        self.first(STORAGE_SAMPLE, &[&at]).await
    }
}

impl Tx {
    /// The first sample of each hour is kept.
    pub async fn save_storage_sample(&self, used_bytes: i64) -> Result<()> {
        statement!(
            SAVE_STORAGE_SAMPLE,
            "INSERT INTO storage_samples (at, used_bytes) VALUES ($1, $2) ON CONFLICT DO NOTHING"
        );
        self.execute(SAVE_STORAGE_SAMPLE, &[&self.now().floor(Timestamp::HOUR), &used_bytes]).await.map(drop)
    }
}

#[test]
fn the_reserve_scales_with_the_disk() {
    let reserves = [48, 100, 2_000, 1_000_000].map(|mebibytes| reserve_for(mebibytes << 20) >> 20);
    assert_eq!(reserves, [16, 32, 100, 1_024]);
}
