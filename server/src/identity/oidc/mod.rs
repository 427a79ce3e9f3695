//! Single sign-on by OpenID Connect, and the same provider's access tokens for MCP.

mod claims;
pub mod flow;
mod provider;

use weir_edge::Client;
use weir_model::{Action, Role, User};

use claims::Claims;
pub use provider::Provider;

use super::{Operator, Via, users};
use crate::app::App;
use crate::error::{Error, Kind, Result};
use crate::store::{NewAudit, NewUser};
use crate::text::cut;

/// Reading needs no scope: the audience and the role decide it.
pub const WRITE_SCOPE: &str = "weir.write";

fn rejected(why: impl std::fmt::Display) -> Error {
    Error::new(Kind::Unauthenticated, "invalid_token", format!("The provider's token was not accepted: {why}."))
}

pub fn mcp_resource(app: &App) -> String {
    format!("{}/mcp", app.settings.base_url())
}

pub async fn authenticate_mcp(app: &App, provider: &Provider, token: &str, client: Client) -> Result<Operator> {
    let settings = &provider.settings;
    let audience =
        Some(settings.mcp_audience.clone()).filter(|set| !set.is_empty()).unwrap_or_else(|| mcp_resource(app));
    let claims = provider.verify(app, token, &audience).await?;
    // Where both have one audience, as on Entra ID, a nonce is what marks an ID token.
    if audience == settings.client_id && claims.text(&["nonce"]).is_some() {
        return Err(rejected("it is an ID token, not an access token"));
    }
    let user = known_user(app, provider, &claims).await?;
    let role = claims.role(settings);
    let user = match user {
        Some(user) => User { role: role.ok_or_else(no_role)?.min(user.role), ..user },
        None => provision(app, provider, &claims, role.ok_or_else(no_role)?, None).await?,
    };
    let via = Via::Mcp {
        tenant: cut(claims.text(&["tid"]).unwrap_or(&settings.issuer), 200),
        application: cut(claims.text(&["client_id", "azp", "appid"]).unwrap_or("unknown"), 100),
        write: claims.has_scope(WRITE_SCOPE),
    };
    Ok(Operator::new(&user, via, client))
}

fn no_role() -> Error {
    Error::forbidden("no_role", "The provider gave you no role in Weir. Ask its administrator to assign one.")
}

fn subject<'a>(provider: &Provider, claims: &'a Claims) -> Result<&'a str> {
    claims
        .text(&[&provider.settings.subject_claim])
        .filter(|subject| subject.len() <= 255)
        .ok_or_else(|| rejected("it names no subject"))
}

async fn known_user(app: &App, provider: &Provider, claims: &Claims) -> Result<Option<User>> {
    match app.store.external_account(&provider.settings.issuer, subject(provider, claims)?).await? {
        Some(account) if account.user.disabled => {
            Err(Error::forbidden("user_disabled", "Your account is disabled. Ask an Owner."))
        }
        account => Ok(account.map(|account| account.user)),
    }
}

/// Creates or updates the user whom the issuer and subject name. The email is only a label.
async fn provision(
    app: &App,
    provider: &Provider,
    claims: &Claims,
    role: Role,
    signing_in: Option<Client>,
) -> Result<User> {
    let (issuer, subject) = (provider.settings.issuer.clone(), subject(provider, claims)?.to_owned());
    let email = cut(claims.text(&["email", "preferred_username", "upn"]).unwrap_or(&subject), 254).to_lowercase();
    app.store
        .write(move |tx| async move {
            tx.lock_accounts().await?;
            let mut account = match tx.external_account(&issuer, &subject).await? {
                Some(account) => account,
                None => {
                    let (id, email, issuer, subject) =
                        (uuid::Uuid::new_v4().to_string(), email.clone(), Some(issuer), Some(subject));
                    users::insert(
                        &tx,
                        &NewUser { id: id.clone(), email: email.clone(), role, password_hash: None, issuer, subject },
                    )
                    .await?;
                    tx.audit(
                        NewAudit::new(Action::ManageUsers, &email)
                            .saying(format!("Joined through single sign-on as {role}")),
                    )
                    .await?;
                    users::find(&tx, &id).await?
                }
            };
            if let Some(client) = signing_in {
                let audit = NewAudit::new(Action::SignIn, &email).saying(format!("Through single sign-on, as {role}"));
                tx.audit(audit.sent_by(client)).await?;
                (account.user.email, account.user.role, account.user.last_sign_in_at) = (email, role, Some(tx.now()));
                tx.save_account(&account).await?;
            }
            Ok(account.user)
        })
        .await
}
