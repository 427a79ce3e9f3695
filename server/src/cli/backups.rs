//! The commands that back up and restore the database: `weir backup`, `weir restore` and `weir hold`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use tokio::signal::unix::{SignalKind, signal};
use weir_access::rights::{Authorized, to};
use weir_edge::Clock;
use weir_model::{HeldWork, RestoreHold, format, links};
use weir_settings::Settings;
use weir_store::maintenance::backup::{Pace, existing_file, write_backup};
use weir_store::maintenance::restore::{BackupSource, Restored, restore};
use weir_store::scratch::ScratchFolder;

use super::remote::URL_VARIABLE;
use super::{check_database, print_line, with_app};

/// The name that stands for standard output or standard input.
const STANDARD_STREAM: &str = "-";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a checked copy of the SQLite database, even while Weir runs
    Backup {
        /// A new file, or - for standard output
        file: PathBuf,
    },
    /// Replace a stopped installation's SQLite database with a backup, which then starts on hold
    Restore {
        /// A backup, or - for standard input
        file: PathBuf,
    },
    /// Put a database that was restored in another way, such as with pg_restore, on hold
    Hold {
        /// Resume everything that is on hold instead
        #[arg(long)]
        end: bool,
    },
}

pub async fn run(command: Command, settings: Settings) -> anyhow::Result<()> {
    match command {
        Command::Backup { file } => until_interrupted(backup(&settings, &file)).await,
        Command::Restore { file } => restore_from(&settings, &file).await,
        Command::Hold { end } => hold(settings, end).await,
    }
}

/// Drops `work` on SIGINT or SIGTERM, so that it removes its unfinished files.
async fn until_interrupted(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        outcome = work => return outcome,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    bail!("The backup was interrupted, and is not complete.")
}

async fn backup(settings: &Settings, file: &Path) -> anyhow::Result<()> {
    if file == STANDARD_STREAM {
        return backup_to_standard_output(settings).await;
    }
    write_backup(&settings.database_url, file, Pace::FullSpeed).await?;
    print_line(format_args!("Wrote {}.", file.display()));
    Ok(())
}

/// SQLite writes and checks only files, so the backup is written beside the others, or the database, and then sent.
async fn backup_to_standard_output(settings: &Settings) -> anyhow::Result<()> {
    ensure!(
        !std::io::stdout().is_terminal(),
        "A terminal would damage the backup. Redirect it to a file, and leave -t out of `docker exec` or `kubectl exec`."
    );
    let beside_database = existing_file(&settings.database_url)?.with_file_name(".");
    let folder = settings.backups.as_ref().map_or(&beside_database, |backups| &backups.directory);
    let temporary = ScratchFolder::new_in(folder).with_context(|| format!("Cannot write in {}", folder.display()))?;
    let file = temporary.database_file();
    write_backup(&settings.database_url, &file, Pace::FullSpeed).await?;
    let mut file = std::fs::File::open(file)?;
    // The open file can still be read, and nothing is left behind however this process ends.
    drop(temporary);
    let sending = tokio::task::spawn_blocking(move || {
        let mut output = std::io::stdout().lock();
        std::io::copy(&mut file, &mut output).and_then(|_| output.flush())
    });
    sending.await?.context("The backup is not complete, because standard output could not be written")
}

async fn restore_from(settings: &Settings, file: &Path) -> anyhow::Result<()> {
    let mut input = std::io::stdin();
    let source = if file == STANDARD_STREAM {
        ensure!(!input.is_terminal(), "Redirect a backup to standard input, and leave -t out of `docker run`.");
        BackupSource::Stream(&mut input)
    } else {
        ensure!(!file.is_dir(), "{} is a folder. Name one of the backups in it.", file.display());
        ensure!(file.exists(), "There is no file {}. Name one backup.", file.display());
        BackupSource::File(file)
    };
    let actor = Authorized::<to::ManageSettings>::system().audit().actor;
    let Restored { database, moved_aside, hold } =
        restore(&settings.database_url, source, &actor, Clock::system()).await?;
    print_line(format_args!("Checked the backup, and restored it to {}.", database.display()));
    if let Some(aside) = moved_aside {
        print_line(format_args!(
            "The database that it replaces is now {}. Delete that once you are sure.",
            aside.display()
        ));
    }
    describe(settings, &hold);
    Ok(())
}

async fn hold(settings: Settings, end: bool) -> anyhow::Result<()> {
    ensure!(
        std::env::var_os(URL_VARIABLE).is_none(),
        "`weir hold` changes the database in Database:Url, and not the server in {URL_VARIABLE}. Unset {URL_VARIABLE} if \
         you mean that database. To resume that server's work, open {} there.",
        links::RESTORE_HOLD
    );
    check_database(&settings, false).await?;
    with_app(settings, async |app| {
        if end {
            let held = app.holds.held_work();
            app.holds.resume(&Authorized::system(), held.clone()).await?;
            print_line(if held.is_empty() {
                "Nothing is on hold.".into()
            } else {
                format!("Resumed {}. A running server notices within two seconds.", HeldWork::list(&held))
            });
        } else {
            describe(&app.settings, &app.holds.put_on_hold(&Authorized::system()).await?);
        }
        Ok(())
    })
    .await
}

fn describe(settings: &Settings, hold: &RestoreHold) {
    if let Some(at) = hold.data_as_of {
        print_line(format_args!(
            "The newest restored record is from {}. Whatever happened later is missing.",
            format::utc(at)
        ));
    }
    print_line(format_args!(
        "Everyone has been signed out. Agents can work, but {} are on hold.\nOnce Weir is running, an Owner can review and resume them at {}{}.",
        HeldWork::list(&hold.on_hold),
        settings.server.base_url(),
        links::RESTORE_HOLD
    ));
}
