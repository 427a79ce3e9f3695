//! Single sign-on by OpenID Connect, and the same provider's access tokens for MCP.

mod claims;
mod flow;
mod logout;
mod provider;

use weir_edge::Client;
use weir_model::{Action, Role, User};

use claims::Claims;
use provider::Provider;

use super::edits;
use crate::error::{Error, Kind, Result};
use crate::rights::{Operator, Via};
use crate::secret::SigningKey;
use crate::settings::OidcSettings;
use crate::store::{Account, NewAudit, NewUser, Store, Tx};
use crate::text::cut;

pub struct SingleSignOn {
    provider: Provider,
    store: Store,
    signing_key: SigningKey,
    base_url: String,
}

/// Whom a token names. The email is only a label.
#[derive(Clone)]
struct Identity {
    issuer: String,
    subject: String,
    email: String,
    role: Role,
}

impl SingleSignOn {
    pub fn new(settings: OidcSettings, store: Store, signing_key: SigningKey, base_url: String) -> Self {
        Self { provider: Provider::new(settings, store.clock().clone()), store, signing_key, base_url }
    }

    pub fn not_set_up() -> Error {
        Error::not_found("sso_not_configured", "Single sign-on is not set up. Set Oidc:Issuer.")
    }

    pub fn issuer(&self) -> &str {
        &self.provider.settings.issuer
    }

    /// Reading needs no scope: the audience and the role decide it.
    pub fn write_scope(&self) -> &str {
        &self.provider.settings.mcp_scope
    }

    /// For an MCP client, as the parameters of `WWW-Authenticate`.
    pub fn where_to_get_a_token(&self) -> String {
        let metadata = format!("{}/.well-known/oauth-protected-resource/mcp", self.base_url);
        format!("resource_metadata=\"{metadata}\", scope=\"{}\"", self.write_scope())
    }

    pub async fn authenticate_mcp(&self, token: &str, client: Client) -> Result<Operator> {
        let settings = &self.provider.settings;
        let audience = match &*settings.mcp_audience {
            "" => format!("{}/mcp", self.base_url),
            set => set.to_owned(),
        };
        let claims = self.provider.verify(token, &audience).await?;
        if claims.may_be_of_an_id_token(&settings.client_id) {
            return Err(rejected("it is an ID token, not an access token"));
        }
        let known = self.known_user(&claims).await?;
        let identity = self.identity(&claims)?;
        let user = match known {
            Some(user) => User { role: identity.role.min(user.role), ..user },
            None => self.store.write(move |tx| async move { find_or_create(&tx, &identity).await }).await?.user,
        };
        let via = Via::Mcp {
            tenant: cut(claims.text(&["tid"]).unwrap_or(&settings.issuer), 200),
            application: cut(claims.text(&["client_id", "azp", "appid"]).unwrap_or("unknown"), 100),
            write: claims.has_scope(self.write_scope()),
            is_scoped: true,
        };
        Ok(Operator::new(&user, via, client))
    }

    /// The provider's word on the email and the role replaces ours.
    async fn sign_in(&self, claims: &Claims, client: Client) -> Result<User> {
        self.known_user(claims).await?;
        let identity = self.identity(claims)?;
        self.store
            .write(move |tx| async move {
                let mut account = find_or_create(&tx, &identity).await?;
                let comment = format!("Through single sign-on, as {}", identity.role);
                tx.audit(NewAudit::new(Action::SignIn, &identity.email).sent_by(client).saying(comment)).await?;
                account.user.email = identity.email;
                account.user.role = identity.role;
                account.user.last_sign_in_at = Some(tx.now());
                tx.save_account(&account).await?;
                Ok(account.user)
            })
            .await
    }

    /// An error if they are disabled.
    async fn known_user(&self, claims: &Claims) -> Result<Option<User>> {
        match self.store.external_account(self.issuer(), self.subject(claims)?).await? {
            Some(account) if account.user.disabled => {
                Err(Error::forbidden("user_disabled", "Your account is disabled. Ask an Owner."))
            }
            account => Ok(account.map(|account| account.user)),
        }
    }

    fn subject<'a>(&self, claims: &'a Claims) -> Result<&'a str> {
        let subject = claims.text(&[&self.provider.settings.subject_claim]);
        subject.filter(|subject| subject.len() <= 255).ok_or_else(|| rejected("it names no subject"))
    }

    fn identity(&self, claims: &Claims) -> Result<Identity> {
        let subject = self.subject(claims)?;
        let role_claim = &self.provider.settings.role_claim;
        if claims.has_left_out(role_claim) {
            let detail = format!(
                "You are in too many groups for the provider to list them in the {role_claim} claim, so your role is not known. \
                 Ask its administrator to use app roles, or to send only the groups that are assigned to Weir."
            );
            return Err(Error::forbidden("too_many_groups", detail));
        }
        let role = claims.role(&self.provider.settings).ok_or_else(|| {
            Error::forbidden("no_role", "The provider gave you no role in Weir. Ask its administrator to assign one.")
        })?;
        let email = cut(claims.text(&["email", "preferred_username", "upn"]).unwrap_or(subject), 254).to_lowercase();
        Ok(Identity { issuer: self.issuer().to_owned(), subject: subject.to_owned(), email, role })
    }
}

async fn find_or_create(tx: &Tx, identity: &Identity) -> Result<Account> {
    tx.lock_accounts().await?;
    if let Some(account) = tx.external_account(&identity.issuer, &identity.subject).await? {
        return Ok(account);
    }
    let new = NewUser {
        id: uuid::Uuid::new_v4().to_string(),
        email: identity.email.clone(),
        role: identity.role,
        password_hash: None,
        issuer: Some(identity.issuer.clone()),
        subject: Some(identity.subject.clone()),
    };
    let account = edits::insert(tx, &new).await?;
    let comment = format!("Joined through single sign-on as {}", identity.role);
    tx.audit(NewAudit::new(Action::ManageUsers, &identity.email).saying(comment)).await?;
    Ok(account)
}

fn rejected(why: impl std::fmt::Display) -> Error {
    Error::new(Kind::Unauthenticated, "invalid_token", format!("The provider's token was not accepted: {why}."))
}
