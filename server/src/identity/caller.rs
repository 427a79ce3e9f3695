use weir_edge::Client;
use weir_model::{Action, MessageRef, Role, User};

use crate::app::App;
use crate::error::{Error, Result};
use crate::store::NewAudit;
use crate::text::cut;

#[derive(Clone, Debug)]
pub enum Caller {
    Agent(Agent),
    Operator(Operator),
}

#[derive(Clone, Debug)]
pub struct Agent {
    /// Its endpoint's id.
    pub id: String,
    pub key_id: String,
    /// Empty means all.
    pub event_types: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Operator {
    pub user_id: String,
    pub email: String,
    pub role: Role,
    pub via: Via,
    pub client: Client,
    /// The key of this operator's own budgets.
    pub partition: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Via {
    SignIn { id: String },
    Token { id: String, application: String, write: bool },
    Mcp { tenant: String, application: String, write: bool },
    CommandLine,
}

/// What an attempt was aimed at, as the caller named it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Target<'a> {
    pub event_id: Option<&'a str>,
    pub message_id: Option<&'a str>,
    pub endpoint_id: Option<&'a str>,
}

impl<'a> From<&'a MessageRef> for Target<'a> {
    fn from(at: &'a MessageRef) -> Self {
        Self { event_id: Some(&at.event_id), message_id: Some(&at.message_id), endpoint_id: None }
    }
}

impl Caller {
    pub fn partition(&self) -> String {
        match self {
            Self::Agent(agent) => format!("agent:{}", agent.id),
            Self::Operator(operator) => operator.partition.clone(),
        }
    }
}

impl Agent {
    pub fn check_scope(&self, event_type: &str) -> Result<()> {
        if self.event_types.is_empty() || self.event_types.iter().any(|allowed| allowed == event_type) {
            return Ok(());
        }
        let detail = format!("This key is limited to {}. Ask an Owner to widen it.", self.event_types.join(", "));
        Err(Error::forbidden("event_type_not_allowed", detail))
    }
}

impl Operator {
    pub fn new(user: &User, via: Via, client: Client) -> Self {
        // Two single sign-on users may claim one email.
        let partition = format!("user:{}", if user.issuer.is_some() { &user.id } else { &user.email });
        Self { user_id: user.id.clone(), email: user.email.clone(), role: user.role, via, client, partition }
    }

    /// Whoever can run the binary against the database owns the installation.
    pub fn command_line() -> Self {
        let (email, role, via) = ("command line".to_owned(), Role::Owner, Via::CommandLine);
        Self { user_id: String::new(), partition: email.clone(), email, role, via, client: Client::default() }
    }

    pub fn sign_in_id(&self) -> Option<&str> {
        if let Via::SignIn { id } = &self.via { Some(id) } else { None }
    }

    pub fn mcp_partition(&self) -> String {
        match &self.via {
            Via::Mcp { tenant, application, .. } => {
                format!("tenant:{tenant:?} client:{application:?} {}", self.partition)
            }
            _ => self.partition.clone(),
        }
    }

    /// The audit row to commit with `action`, or an audited denial.
    pub async fn authorize(&self, app: &App, action: Action) -> Result<NewAudit> {
        self.authorize_on(app, action, Target::default()).await
    }

    pub async fn authorize_on(&self, app: &App, action: Action, target: Target<'_>) -> Result<NewAudit> {
        let bounded = |id: Option<&str>| id.map(|id| cut(id, 200));
        let (event_id, message_id, endpoint_id) =
            (bounded(target.event_id), bounded(target.message_id), bounded(target.endpoint_id));
        let mut audit = NewAudit { event_id, message_id, endpoint_id, ..self.audit(action) };
        let Err(denial) = self.check(action) else { return Ok(audit) };

        tracing::warn!(operator = self.email, %action, "access denied");
        // Some of these routes have no budget, and a script in a loop must not fill the disk.
        if (0..DENIALS_AUDITED_A_MINUTE).any(|slot| app.pacer.is_due(("denial", &self.user_id, slot), 60)) {
            if let (Some(event_id), Some(message_id)) = (target.event_id, target.message_id) {
                audit.endpoint_id = app.store.message(event_id, message_id).await?.map(|found| found.endpoint_id);
            }
            let audit = NewAudit { denied: true, ..audit.saying(&denial.detail) };
            app.store.write(move |tx| async move { tx.audit(audit).await }).await?;
        }
        Err(denial)
    }

    pub fn audit(&self, action: Action) -> NewAudit {
        let client = match &self.via {
            Via::Token { application, .. } | Via::Mcp { application, .. } => Some(application.clone()),
            Via::SignIn { .. } | Via::CommandLine => None,
        };
        NewAudit {
            client,
            via_mcp: matches!(self.via, Via::Mcp { .. }),
            ..NewAudit::new(action, &self.email).sent_by(self.client)
        }
    }

    fn check(&self, action: Action) -> Result<()> {
        if self.role < action.role() {
            let detail =
                format!("This needs the {} role, and you are a {}. Ask an Owner for it.", action.role(), self.role);
            return Err(Error::forbidden("role_required", detail));
        }
        if matches!(self.via, Via::Token { write: false, .. } | Via::Mcp { write: false, .. }) && !action.is_read_only()
        {
            return Err(Error::forbidden("read_only_token", "This token is read-only. Use one that may write."));
        }
        Ok(())
    }
}

const DENIALS_AUDITED_A_MINUTE: u32 = 120;
