//! `weir export` and `weir apply`.

use std::path::PathBuf;

use anyhow::Context;
use clap::Subcommand;

use super::say;
use crate::app::App;
use crate::recovery::{ApplyTerms, Configuration};
use crate::rights::Authorized;
use crate::seen::Seen;

#[derive(Subcommand)]
pub enum Command {
    /// Print the endpoints, event types, subscriptions and policies, with no secrets
    Export,
    /// Show how a file like that of `weir export` differs, and apply all of that or none
    Apply {
        /// The file, or - for standard input
        file: PathBuf,
        /// Only show the difference
        #[arg(long)]
        dry_run: bool,
        /// Also retire the endpoints, types and versions that the file lacks, and end such subscriptions, teams, memberships and masks
        #[arg(long, visible_alias = "prune")]
        delete: bool,
        /// Skip the unresolved messages of what is deleted, instead of refusing
        #[arg(long, requires = "delete")]
        skip_backlog: bool,
    },
}

pub async fn run(app: &App, command: Command) -> anyhow::Result<()> {
    let Command::Apply { file, dry_run, delete, skip_backlog } = command else {
        say(app.configurator.export(&Authorized::command_line()).await?.to_text()?);
        return Ok(());
    };
    let text = if file.as_os_str() == "-" {
        std::io::read_to_string(std::io::stdin())
    } else {
        std::fs::read_to_string(&file)
    };
    let wanted = Configuration::parse(&text.with_context(|| format!("Cannot read {} as UTF-8 text", file.display()))?)?;
    let terms = ApplyTerms { dry_run, delete, skip_backlog };
    let applied = app.configurator.apply(&Authorized::command_line(), &wanted, terms, Seen::Anything).await?;

    applied.changes.iter().for_each(say);
    applied.kept.iter().for_each(|deletion| say(format_args!("Not without --delete: {deletion}")));
    say(match applied.job_id {
        Some(id) => format!("Applied. A running server skips the backlog, in job {id}."),
        None if applied.applied => "Applied.".into(),
        None if applied.changes.is_empty() => "Nothing to change.".into(),
        None => "Nothing was changed, since this is a dry run.".into(),
    });
    Ok(())
}
