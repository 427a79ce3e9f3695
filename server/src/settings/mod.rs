//! Defaults, then a file, then the environment. All is checked at start.

mod integrations;
mod limits;
mod near_misses;
mod reader;
mod sources;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;

use tracing::level_filters::LevelFilter;

pub use integrations::{ClassifierSettings, OidcSettings, WebhookSettings};
pub use limits::LimitSettings;
pub use reader::Entry;
use reader::Reader;

#[derive(Clone, Debug)]
pub struct Settings {
    pub listen: SocketAddr,
    /// An origin, with no slash at its end.
    pub public_url: Option<String>,
    pub max_connections: usize,
    pub database_url: String,
    pub database_connections: u32,
    pub rewrites_after_erase: bool,
    pub log_level: LevelFilter,
    pub log_json: bool,
    pub max_backlog: i64,
    pub retention_days: i64,
    pub audit_retention_days: i64,
    pub max_failed_attempts: i64,
    pub lockout_seconds: i64,
    pub mcp_enabled: bool,
    pub limits: LimitSettings,
    pub classifier: Option<ClassifierSettings>,
    pub webhook: Option<WebhookSettings>,
    pub oidc: Option<OidcSettings>,
    /// Every setting, with where its value came from.
    pub entries: Vec<Entry>,
    /// Warnings about names that were ignored.
    pub near_misses: Vec<String>,
}

fn is_database_url(text: &str) -> bool {
    let is_file = text.strip_prefix("sqlite:").is_some_and(|path| !path.contains("memory") || path.contains(".db"));
    is_file || url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "postgres" | "postgresql"))
}

fn origin(text: &str) -> Option<String> {
    let url = url::Url::parse(text).ok()?;
    let is_bare = url.path() == "/" && url.query().is_none() && url.username().is_empty();
    (is_bare && matches!(url.scheme(), "http" | "https")).then(|| url.origin().ascii_serialization())
}

impl Settings {
    /// The error has one line for each problem.
    pub fn load(file: Option<&Path>, environment: impl IntoIterator<Item = (String, String)>) -> Result<Self, String> {
        let mut given = file.map(sources::from_file).transpose()?.unwrap_or_default();
        let environment = Vec::from_iter(environment);
        let names = given.iter().map(|given| &given.key).chain(environment.iter().map(|(name, _)| name));
        let names = Vec::from_iter(names.cloned());
        given.extend(sources::from_environment(environment));
        let mut reader = Reader::new(given);
        let settings = Self::read(&mut reader);
        let entries = reader.finish()?;
        Ok(Self { near_misses: near_misses::among(&names, &entries), entries, ..settings })
    }

    fn read(reader: &mut Reader) -> Self {
        const DATABASE: &str = "sqlite://data/weir.db";
        let levels = [("error", LevelFilter::ERROR), ("warn", LevelFilter::WARN), ("debug", LevelFilter::DEBUG)];
        Self {
            listen: reader.read(
                "Server:Listen",
                (SocketAddr::from(([127, 0, 0, 1], 8080)), "127.0.0.1:8080"),
                "an address and port, such as 0.0.0.0:8080",
                "Where Weir listens.",
                |text| text.to_socket_addrs().ok()?.next(),
            ),
            public_url: reader.optional(
                "Server:PublicUrl",
                "an http or https URL without a path",
                "The address that people and assistants use. Links are made from it, and https turns on secure cookies and HSTS.",
                origin,
            ),
            max_connections: reader.number("Server:MaxConnections", 10_000, 1..=1_000_000, "Open connections."),
            database_url: reader.read(
                "Database:Url",
                (DATABASE.into(), DATABASE),
                "sqlite://PATH or postgres://USER:PASSWORD@HOST/DATABASE",
                "The database. It is migrated at start, and an SQLite file is created.",
                |text| is_database_url(text).then(|| text.to_owned()),
            ),
            database_connections: reader.number(
                "Database:MaxConnections",
                10,
                2..=500,
                "Each replica's PostgreSQL pool. One more connection listens for changes.",
            ),
            rewrites_after_erase: reader.flag(
                "Database:RewriteAfterErase",
                true,
                "Whether SQLite's file is rewritten after an erasure, which leaves no trace in it, and which writers wait for.",
            ),
            log_level: reader.choice("Log:Level", ("info", LevelFilter::INFO), &levels, "`debug` adds a line for each request."),
            log_json: reader.choice("Log:Format", ("text", false), &[("json", true)], "Logs go to standard error."),
            max_backlog: reader.number(
                "Messages:MaxBacklog",
                10_000_000,
                1..=10_000_000_000,
                "Unresolved messages, past which a publish gets a 503.",
            ),
            retention_days: reader.number("Messages:RetentionDays", 30, 1..=36_500, "How long resolved and unrouted messages are kept."),
            audit_retention_days: reader.number("Messages:AuditRetentionDays", 365, 1..=36_500, "How long audits are kept."),
            max_failed_attempts: reader.number("Lockout:MaxFailedAttempts", 5, 1..=1_000_000, "Failed sign-ins that lock an account."),
            lockout_seconds: reader.number("Lockout:DurationSeconds", 900, 1..=604_800, "How long the lock lasts."),
            mcp_enabled: reader.flag("Mcp:Enabled", false, "Whether `/mcp` exists."),
            limits: LimitSettings::read(reader),
            classifier: ClassifierSettings::read(reader),
            webhook: WebhookSettings::read(reader),
            oidc: OidcSettings::read(reader),
            entries: Vec::new(),
            near_misses: Vec::new(),
        }
    }

    /// What links start with. It never comes from a request, whose `Host` a stranger can choose.
    pub fn base_url(&self) -> String {
        self.public_url.clone().unwrap_or_else(|| match self.listen {
            any if any.ip().is_unspecified() => format!("http://localhost:{}", any.port()),
            address => format!("http://{address}"),
        })
    }

    pub fn is_https(&self) -> bool {
        self.public_url.as_ref().is_some_and(|url| url.starts_with("https:"))
    }
}
