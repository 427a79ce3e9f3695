//! Parses the command line and runs its command. Administrative commands work directly on the database, so they can run
//! before the server's first start or beside a running server. The operators' commands, in [`remote`], call a server's
//! API instead.

mod accounts;
mod address_rules;
mod backups;
mod configuration;
mod demo;
mod maintenance;
mod output;
mod remote;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use clap::{CommandFactory, Parser, Subcommand};
use tokio::runtime::{Builder, Runtime};
use weir_bridges::BrokerPreviewer;
use weir_common::error::Error;
use weir_common::logging;
use weir_core::app::App;
use weir_edge::Clock;
use weir_settings::{ServerSettings, Settings};
use weir_store::maintenance::{SchemaStatus, schema_status};
use weir_web::http::{Policy, RouteRule};
use weir_web::router;

use crate::server::Server;

/// The name that the manual gives to a settings file.
const USUAL_SETTINGS_FILE: &str = "weir.toml";

/// A self-hosted console and work queue.
#[derive(Parser)]
#[command(
    name = "weir",
    version,
    after_help = "The commands from `status` to `resume` call the server at WEIR_URL with the token in WEIR_TOKEN.\n\
        Settings also come from variables such as Server__Listen. `weir config` lists them all."
)]
struct Cli {
    /// A settings file, in TOML or JSON
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<AnyCommand>,
}

#[derive(Subcommand)]
enum AnyCommand {
    #[command(flatten)]
    Local(Command),
    #[command(flatten)]
    Remote(remote::Command),
}

#[derive(Subcommand)]
enum Command {
    /// Run the server (the default)
    Serve,
    /// Run the server on a throwaway database, with sample agents
    Demo,
    #[command(flatten)]
    Accounts(accounts::Command),
    #[command(flatten)]
    Configuration(configuration::Command),
    /// List or remove the rules that block or trust networks
    #[command(subcommand, alias = "address-rules")]
    AddressRule(address_rules::Command),
    /// Print every route: its method, path and class, the policy that limits it, and who may call it
    Routes,
    /// Print each setting as a start from here would read it, and where it came from
    Config,
    /// Upgrade the database to this release's format, as a start of the server does
    Migrate,
    #[command(flatten)]
    Backups(backups::Command),
    /// Copy a stopped SQLite installation into an empty PostgreSQL database
    Copy {
        #[arg(long, value_name = "URL")]
        to: String,
    },
    /// Exit with 0 if the server on Server:Listen is ready
    Healthcheck,
    /// Print a completion script
    Completions { shell: clap_complete::Shell },
}

/// Like `println!`, but does not panic if the pipe is closed.
fn print_line(line: impl std::fmt::Display) {
    writeln!(std::io::stdout(), "{line}").ok();
}

pub fn main() -> ExitCode {
    let Err(failure) = run(Cli::parse()) else { return ExitCode::SUCCESS };
    output::note(failure.downcast_ref::<Error>().map_or_else(|| format!("{failure:#}"), Error::with_cause));
    ExitCode::FAILURE
}

fn run(cli: Cli) -> anyhow::Result<()> {
    let config = cli.config.as_deref();
    match cli.command.unwrap_or(AnyCommand::Local(Command::Serve)) {
        AnyCommand::Remote(command) => remote::run(command, config),
        AnyCommand::Local(Command::Configuration(command)) if command.is_remote() => {
            remote::run_configuration(command, config)
        }
        AnyCommand::Local(command) => run_locally(command, config),
    }
}

fn run_locally(command: Command, config: Option<&Path>) -> anyhow::Result<()> {
    let environment = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.to_string_lossy().into_owned())));
    let settings = Settings::load(config, environment).map_err(anyhow::Error::msg)?;
    let _flush = logging::start(settings.log_json, &settings.log_filter);
    settings.near_misses.iter().for_each(|warning| tracing::warn!("{}", warning.replace(char::is_control, " ")));
    if config.is_none() && Path::new(USUAL_SETTINGS_FILE).exists() {
        tracing::warn!("{USUAL_SETTINGS_FILE} is in this folder, but is read only with --config {USUAL_SETTINGS_FILE}");
    }
    let runtime = runtime()?;
    let outcome = runtime.block_on(execute(command, settings));
    // Do not wait for a password hash or a schema check that is still running, since nobody needs its result. The short
    // timeout lets the dropped tasks write their last summaries to the log.
    runtime.shutdown_timeout(Duration::from_millis(50));
    outcome
}

/// Builds a runtime with a thread for each CPU of the quota. With one CPU it is single-threaded, which avoids the
/// overhead of work stealing.
fn runtime() -> std::io::Result<Runtime> {
    let threads = (weir_edge::cpu_quota().ceil() as usize).max(1);
    let mut builder = if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.worker_threads(threads).max_blocking_threads(32).enable_all().build()
}

async fn execute(command: Command, settings: Settings) -> anyhow::Result<()> {
    match command {
        Command::Serve => {
            // The default path is relative, so the full path reveals a server that was started in the wrong folder.
            if let SchemaStatus::Missing(place) = schema_status(&settings.database_url).await? {
                tracing::info!(place, "creating a new database");
            }
            let server = Server::open(settings, Clock::system()).await?;
            if let Some(link) = server.app.links.setup_link().await? {
                print_line(format_args!(
                    "\nWeir has no users yet. Open this link to create the first Owner:\n\n  {link}\n"
                ));
            }
            server.run().await
        }
        Command::Demo => demo::run(settings).await,
        Command::Accounts(command) => {
            check_database(&settings, command.may_create_database()).await?;
            with_app(settings, async |app| accounts::run(app, command).await).await
        }
        Command::Configuration(command) => configuration::execute(command, settings).await,
        Command::Migrate => maintenance::migrate(settings).await,
        Command::AddressRule(command) => {
            check_database(&settings, false).await?;
            with_app(settings, async |app| address_rules::run(app, command).await).await
        }
        Command::Routes => {
            for RouteRule { method, path, class, policy, access, .. } in router::rules() {
                print_line(format_args!("{method}\t{path}\t{class}\t{}\t{access}", policy.map_or("-", Policy::name)));
            }
            Ok(())
        }
        Command::Config => {
            settings
                .entries
                .iter()
                .for_each(|entry| print_line(format_args!("{} = {}  ({})", entry.key, entry.value, entry.source)));
            Ok(())
        }
        Command::Backups(command) => backups::run(command, settings).await,
        Command::Copy { to } => maintenance::copy(&settings, &to).await,
        Command::Healthcheck => maintenance::healthcheck(&settings).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "weir", &mut script);
            print_line(String::from_utf8_lossy(&script));
            Ok(())
        }
    }
}

/// Keeps a command from upgrading a database that an older server may be using, and from silently creating an empty
/// one.
async fn check_database(settings: &Settings, may_create: bool) -> anyhow::Result<()> {
    match schema_status(&settings.database_url).await? {
        SchemaStatus::CurrentOrNewer => {}
        SchemaStatus::Outdated => bail!(
            "The database has an earlier release's format, and nothing was changed. Back it up, then start this release's server, \
             or run `weir migrate`."
        ),
        // The default is relative, so the usual cause is a command that is run in the wrong folder.
        SchemaStatus::Missing(place) if may_create => {
            eprintln!(
                "Creating a new, empty database at {place}. If you meant an existing one, check the folder and Database:Url."
            );
        }
        SchemaStatus::Missing(place) => bail!("There is no database at {place}. Check the folder and Database:Url."),
    }
    Ok(())
}

/// Opens the application's services without serving, runs `work`, and closes the database.
async fn with_app(settings: Settings, work: impl AsyncFnOnce(&App) -> anyhow::Result<()>) -> anyhow::Result<()> {
    // Turn TLS off, so that a command does not need permission to read the server's private key.
    let server = ServerSettings { tls: None, ..settings.server.clone() };
    let settings = Settings { server, traces: None, ..settings };
    let app = App::open(settings, Clock::system(), Box::new(BrokerPreviewer)).await?;
    let outcome = work(&app).await;
    app.store.close().await;
    outcome
}
