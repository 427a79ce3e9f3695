//! `weir demo`: a shop, an ERP system and a shipper, whose agents call the real API and sometimes fail.

mod scenario;

use tokio::task::JoinSet;
use weir_agent::Client;
use weir_edge::Clock;
use weir_model::{Names, RetryPolicy, Role};

use super::say;
use crate::app::App;
use crate::identity::credentials::{self, KeyTerms, TokenTerms};
use crate::identity::{Operator, users};
use crate::recovery::endpoints;
use crate::secret;
use crate::server;
use crate::settings::Settings;

const EMAIL: &str = "demo@example.com";

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let database_url = format!("sqlite://{}/demo.db", folder.path().display());
    // Made-up failures must not page anyone.
    let settings = Settings { database_url, mcp_enabled: true, webhook: None, ..settings };
    let (app, listener) = server::open(settings, Clock::system()).await?;

    let (owner, password) = (Operator::command_line(), secret::random_hex(8)?);
    let user = users::add(&app, &owner, EMAIL, Role::Owner, Some(&password)).await?;
    let terms = TokenTerms { client: "demo assistant".into(), write: true, mcp: true, expires_in_days: None };
    let token = credentials::create_token(&app, &owner, &user.id, terms).await?.secret;
    let [shop, erp, shipping, mail] = [
        connect(&app, "shop", "").await?,
        connect(&app, "erp", "order.placed payment.captured").await?,
        connect(&app, "shipping", "invoice.booked").await?,
        connect(&app, "mail", "order.placed parcel.shipped").await?,
    ];
    endpoints::set_retry_policy(
        &app,
        &owner,
        "mail",
        RetryPolicy { max_attempts: 3, backoff_seconds: 5, max_backoff_seconds: 60 },
    )
    .await?;

    let url = app.settings.base_url();
    say(format_args!(
        "\nThe demo is at {url}\n\n  Email:     {EMAIL}\n  Password:  {password}\n\n  MCP:       {url}/mcp\n  MCP token: {token}\n"
    ));
    let mut agents = JoinSet::new();
    for agent in [scenario::erp(erp), scenario::shipping(shipping), scenario::mail(mail)] {
        agents.spawn(agent.run_until(app.shutdown.clone().cancelled_owned()));
    }
    agents.spawn(scenario::shop(shop));
    server::run(&app, listener).await
}

async fn connect(app: &App, id: &str, subscriptions: &str) -> anyhow::Result<Client> {
    let key = endpoints::connect_agent(
        app,
        &Operator::command_line(),
        id,
        Names::from(subscriptions.to_owned()),
        KeyTerms::default(),
    )
    .await?;
    let own_address = Settings { public_url: None, ..app.settings.clone() }.base_url();
    Ok(Client::new(&own_address, &key.secret)?)
}
