//! `weir user`, `weir key` and `weir token`.

use anyhow::Context;
use clap::{Args, Subcommand};
use weir_model::{Names, Role};

use super::say;
use crate::app::App;
use crate::identity::credentials::{self, KeyTerms, TokenTerms};
use crate::identity::{Operator, links, users};
use crate::recovery::endpoints;

#[derive(Subcommand)]
pub enum Command {
    /// Manage operators
    #[command(subcommand)]
    User(User),
    /// Manage agents' keys
    #[command(subcommand)]
    Key(Key),
    /// Manage personal tokens
    #[command(subcommand)]
    Token(Token),
}

#[derive(Args)]
pub struct Password {
    /// Read the password from standard input. Without this, a one-time link for setting it is printed
    #[arg(long)]
    password_stdin: bool,
}

#[derive(Subcommand)]
pub enum User {
    /// Add a user
    Add {
        email: String,
        /// reader, contributor or owner
        #[arg(long)]
        role: Role,
        #[command(flatten)]
        password: Password,
    },
    /// List the users
    List,
    /// Lift a lockout
    Unlock { email: String },
    /// Set a new password, and end the user's sign-ins
    ResetPassword {
        email: String,
        #[command(flatten)]
        password: Password,
    },
    /// Remove a user's second factor
    ResetMfa { email: String },
}

#[derive(Subcommand)]
pub enum Key {
    /// Print a new key, creating the endpoint if it is new
    Create {
        #[arg(long, value_name = "ID")]
        agent: String,
        /// Limit the key to this event type; may be repeated
        #[arg(long = "event-type", value_name = "TYPE")]
        event_types: Vec<String>,
        #[arg(long, value_name = "DAYS")]
        expires_in_days: Option<i64>,
    },
    #[command(flatten)]
    Existing(Existing),
}

#[derive(Subcommand)]
pub enum Token {
    /// Print a new token
    Create {
        #[arg(long, value_name = "EMAIL")]
        user: String,
        /// The application that will hold it
        #[arg(long, value_name = "NAME")]
        client: String,
        /// Let it change things, within the user's role
        #[arg(long)]
        write: bool,
        /// Make it for /mcp instead of the API
        #[arg(long)]
        mcp: bool,
        #[arg(long, value_name = "DAYS")]
        expires_in_days: Option<i64>,
    },
    #[command(flatten)]
    Existing(Existing),
}

#[derive(Subcommand)]
pub enum Existing {
    /// List them, without their secrets
    List,
    /// Revoke one by its id
    Revoke { id: String },
}

impl Password {
    fn read(&self) -> anyhow::Result<Option<String>> {
        if !self.password_stdin {
            return Ok(None);
        }
        let line =
            std::io::stdin().lines().next().transpose().context("Cannot read the password from standard input")?;
        Ok(Some(line.unwrap_or_default().trim_start_matches('\u{feff}').to_owned()))
    }
}

pub async fn run(app: &App, command: Command) -> anyhow::Result<()> {
    let owner = &Operator::command_line();
    match command {
        Command::User(command) => user(app, owner, command).await?,
        Command::Key(Key::Create { agent, event_types, expires_in_days }) => {
            let terms = KeyTerms { event_types: Some(Names(event_types)), expires_in_days };
            say(endpoints::connect_agent(app, owner, &agent, Names::default(), terms).await?.secret);
        }
        Command::Token(Token::Create { user, client, write, mcp, expires_in_days }) => {
            let user = users::find_by_email(app, &user).await?;
            say(credentials::create_token(app, owner, &user.id, TokenTerms { client, write, mcp, expires_in_days })
                .await?
                .secret);
        }
        Command::Key(Key::Existing(Existing::Revoke { id }))
        | Command::Token(Token::Existing(Existing::Revoke { id })) => {
            credentials::revoke(app, owner, &id).await?;
            say(format_args!("Revoked {id}."));
        }
        Command::Key(Key::Existing(Existing::List)) => list(app, true).await?,
        Command::Token(Token::Existing(Existing::List)) => list(app, false).await?,
    }
    Ok(())
}

async fn list(app: &App, keys: bool) -> anyhow::Result<()> {
    let directory = app.store.directory();
    for found in credentials::list(app, |it| credentials::is_key(it) == keys).await? {
        let user = found.user_id.as_ref().and_then(|id| directory.users.get(id));
        let holder =
            user.map(|user| format!("{}\t{:?}", user.email, found.client.unwrap_or_default())).or(found.endpoint_id);
        let used = found.last_used_at.map_or("never used".into(), |at| format!("last used {at}"));
        say(format_args!("{}\t{}\t{used}", found.id, holder.unwrap_or_default()));
    }
    Ok(())
}

async fn user(app: &App, owner: &Operator, command: User) -> anyhow::Result<()> {
    match command {
        User::Add { email, role, password } => {
            let user = users::add(app, owner, &email, role, password.read()?.as_deref()).await?;
            say(if user.has_password {
                format!("Added {} as {role}.", user.email)
            } else {
                links::password_link(app, owner, &user.id).await?
            });
        }
        User::List => {
            for user in users::list(app).await? {
                let marks = [
                    (user.disabled, "\tdisabled"),
                    (user.locked_until.is_some(), "\tlocked"),
                    (user.has_second_factor, "\tsecond factor"),
                ];
                let marks: String = marks.iter().filter(|(holds, _)| *holds).map(|(_, mark)| *mark).collect();
                say(format_args!("{}\t{}{marks}", user.email, user.role));
            }
        }
        User::Unlock { email } => {
            say(format_args!(
                "Unlocked {}.",
                users::unlock(app, owner, &users::find_by_email(app, &email).await?.id).await?.email
            ));
        }
        User::ResetPassword { email, password } => {
            let user = users::find_by_email(app, &email).await?;
            say(match password.read()? {
                Some(password) => {
                    format!("Set the password of {}.", users::reset_password(app, owner, &user, &password).await?.email)
                }
                None => links::password_link(app, owner, &user.id).await?,
            });
        }
        User::ResetMfa { email } => {
            let user = users::reset_second_factor(app, owner, &users::find_by_email(app, &email).await?.id).await?;
            say(format_args!("Removed the second factor of {}.", user.email));
        }
    }
    Ok(())
}
