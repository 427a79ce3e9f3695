//! `weir demo`: a shop, an ERP system and a shipper, whose agents call the real API and sometimes fail.

mod scenario;

use tokio::task::JoinSet;
use weir_agent::Client;
use weir_edge::Clock;
use weir_model::{Names, RetryPolicy, Role, Team, TeamMember, TeamRole};

use super::say;
use crate::accounts::{KeyTerms, TokenTerms, UserChange};
use crate::app::App;
use crate::rights::Authorized;
use crate::secret;
use crate::seen::Seen;
use crate::server::Server;
use crate::settings::{ServerSettings, Settings};

const EMAIL: &str = "demo@example.com";
const MEMBER: &str = "logistics@example.com";

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let database_url = format!("sqlite://{}/demo.db", folder.path().display());
    // Made-up failures must not page anyone.
    let server = ServerSettings { tls: None, redirect_from: None, ..settings.server.clone() };
    let settings = Settings {
        server,
        database_url,
        mcp_enabled: true,
        webhook: None,
        smtp: None,
        bridges: Vec::new(),
        ..settings
    };
    let server = Server::open(settings, Clock::system()).await?;
    let app = &server.app;

    let password = secret::random_hex(8)?;
    let user = app.users.add(&Authorized::command_line(), EMAIL, Role::Owner, Some(&password)).await?;
    let terms = TokenTerms { client: "demo assistant".into(), write: true, mcp: true, expires_in_days: None };
    let token = app.credentials.create_token(&Authorized::command_line(), &user.id, terms).await?.secret;
    let shop = connect(app, "shop", &[]).await?;
    let erp = connect(app, "erp", &["order.placed", "payment.captured"]).await?;
    let shipping = connect(app, "shipping", &["invoice.booked"]).await?;
    let mail = connect(app, "mail", &["order.placed", "parcel.*", "review.requested"]).await?;
    let retries = RetryPolicy { max_attempts: 3, backoff_seconds: 5, max_backoff_seconds: 60 };
    app.endpoints.set_retry_policy(&Authorized::command_line(), "mail", retries, Seen::Anything).await?;

    let revealing = UserChange { may_reveal: Some(true), ..UserChange::default() };
    app.users.change(&Authorized::command_line(), &user.id, revealing, Seen::Anything).await?;
    app.users.add(&Authorized::command_line(), MEMBER, Role::Member, Some(&password)).await?;
    let members = vec![TeamMember { email: MEMBER.into(), role: TeamRole::Contributor }];
    let team = Team { id: "logistics".into(), endpoints: vec!["shipping".into()], members, claims: Vec::new() };
    app.teams.put(&Authorized::command_line(), team, Seen::Anything).await?;

    let url = app.settings.server.base_url();
    say(format_args!(
        "\nThe demo is at {url}\n\n  Email:     {EMAIL}\n  Or:        {MEMBER}, who sees only one team's endpoint\n  Password:  {password}\n\n  MCP:       {url}/mcp\n  MCP token: {token}\n"
    ));
    let mut agents = JoinSet::new();
    for agent in [scenario::erp(erp), scenario::shipping(shipping), scenario::mail(mail)] {
        agents.spawn(agent.run_until(app.shutdown.clone().cancelled_owned()));
    }
    agents.spawn(scenario::shop(shop));
    server.run().await
}

async fn connect(app: &App, id: &str, subscriptions: &[&str]) -> anyhow::Result<Client> {
    let subscriptions = Names(subscriptions.iter().map(ToString::to_string).collect());
    let key = app.endpoints.connect_agent(&Authorized::command_line(), id, subscriptions, KeyTerms::default()).await?;
    let own_address = ServerSettings { public_url: None, ..app.settings.server.clone() }.base_url();
    Ok(Client::new(&own_address, &key.secret)?)
}
