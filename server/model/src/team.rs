use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text_enum::text_enum;
use crate::{Action, Role, User, covers};

/// Gives its members a role at its endpoints.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Team {
    /// Where a path names the team, it may be left out.
    #[serde(default)]
    pub id: String,
    /// Ids, and prefixes such as `billing-*`. They need not exist yet.
    pub endpoints: Vec<String>,
    /// They need have no account yet.
    #[serde(default)]
    pub members: Vec<TeamMember>,
    /// Whoever signs in through the provider with one of these values in `Oidc:TeamClaim` is a member too.
    #[serde(default)]
    pub claims: Vec<TeamClaim>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TeamMember {
    pub email: String,
    pub role: TeamRole,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TeamClaim {
    pub value: String,
    pub role: TeamRole,
}

text_enum! {
    TeamRole {
        Reader = "reader",
        Contributor = "contributor",
    }
}

impl From<TeamRole> for Role {
    fn from(role: TeamRole) -> Self {
        match role {
            TeamRole::Reader => Self::Reader,
            TeamRole::Contributor => Self::Contributor,
        }
    }
}

/// What one team gives one user.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Membership {
    pub team_id: String,
    pub role: Role,
    pub endpoints: Arc<[String]>,
    /// The value that makes them a member, unless their email does.
    pub claim: Option<String>,
}

/// All that a user may do. It names nobody, so those who have the same are shown the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reach {
    /// In the whole installation.
    pub role: Role,
    pub memberships: Arc<[Membership]>,
    pub may_reveal: bool,
}

/// The endpoints that a read is confined to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Within {
    #[default]
    All,
    Only(Vec<String>),
}

/// What a user may do, and why.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserRights {
    pub user: User,
    pub teams: Vec<TeamRight>,
    /// Those at which a team gives them more than their own role does.
    pub endpoints: Vec<EndpointRight>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TeamRight {
    pub team_id: String,
    pub role: Role,
    pub endpoints: Vec<String>,
    /// The value that makes them a member, unless their email does.
    pub claim: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EndpointRight {
    pub endpoint_id: String,
    pub role: Role,
    /// Those that give that role there.
    pub team_ids: Vec<String>,
}

impl Membership {
    /// Unrouted events, whose endpoint is empty, are no team's.
    pub fn covers(&self, endpoint: &str) -> bool {
        !endpoint.is_empty() && self.endpoints.iter().any(|pattern| covers(pattern, endpoint))
    }
}

impl Reach {
    pub fn of_role(role: Role) -> Self {
        Self { role, memberships: Arc::default(), may_reveal: false }
    }

    pub fn role_at(&self, endpoint: &str) -> Role {
        self.memberships.iter().filter(|it| it.covers(endpoint)).map(|it| it.role).fold(self.role, Role::max)
    }

    pub fn highest_role(&self) -> Role {
        self.memberships.iter().map(|it| it.role).fold(self.role, Role::max)
    }

    pub fn may_read(&self, endpoint: &str) -> bool {
        self.may_at(Action::View, endpoint)
    }

    pub fn may_at(&self, action: Action, endpoint: &str) -> bool {
        self.role_at(endpoint) >= action.role().max(Role::Reader)
    }

    pub fn may_everywhere(&self, action: Action) -> bool {
        self.role >= action.role().max(Role::Reader)
    }

    pub fn may_somewhere(&self, action: Action) -> bool {
        self.highest_role() >= action.role() && (action != Action::Reveal || self.may_reveal)
    }
}

impl Within {
    pub const NOWHERE: Self = Self::Only(Vec::new());

    pub fn one(endpoint: &str) -> Self {
        Self::Only(vec![endpoint.to_owned()])
    }

    pub fn has(&self, endpoint: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(ids) => ids.iter().any(|id| id == endpoint),
        }
    }

    pub fn narrowed_to(self, endpoint: Option<&str>) -> Self {
        match endpoint {
            Some(id) if self.has(id) => Self::one(id),
            Some(_) => Self::NOWHERE,
            None => self,
        }
    }
}
