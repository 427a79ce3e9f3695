//! What an Owner lets assistants do. The settings are the ceiling.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::McpAccess;

use super::{Budget, Limits};
use crate::error::{Error, Result};
use crate::rights::{Authorized, to};
use crate::seen::Seen;
use crate::store::Options;
use crate::text::check_range;

const ENABLED: &str = "mcp.enabled";
const PAYLOADS: &str = "mcp.payloads";

/// A field that is left out keeps its value.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct McpAccessChange {
    pub enabled: Option<bool>,
    pub allow_payloads: Option<bool>,
    pub permit_limit: Option<u32>,
    pub mutation_permit_limit: Option<u32>,
}

impl Limits {
    pub fn mcp_access(&self, _: &Authorized<to::ViewAdministration>) -> McpAccess {
        self.mcp_access_in_force()
    }

    pub fn mcp_ceiling(&self, _: &Authorized<to::ViewAdministration>) -> McpAccess {
        self.mcp_access_in_settings()
    }

    pub fn lets_assistants_connect(&self) -> bool {
        self.mcp_access_in_force().enabled
    }

    pub fn lets_assistants_see_payloads(&self) -> bool {
        self.mcp_access_in_force().allow_payloads
    }

    pub async fn change_mcp_access(
        &self,
        by: &Authorized<to::ManageSettings>,
        change: McpAccessChange,
        seen: Seen<McpAccess>,
    ) -> Result<McpAccess> {
        let ceiling = self.mcp_access_in_settings();
        let audit = by.audit();
        self.store
            .write(move |tx| async move {
                tx.lock_accounts().await?;
                let before = in_force(&tx.options().await?, ceiling);
                seen.check(&before, "changed MCP access")?;
                let options = options_changed_by(change, before, ceiling)?;
                for (name, value) in &options {
                    tx.set_option(name, value).await?;
                }
                for budget in Budget::ALL.into_iter().filter(|budget| options.contains_key(budget.name())) {
                    tx.set_option(&generation_option(budget), &fastrand::i64(..).to_string()).await?;
                }
                let described = Vec::from_iter(options.iter().map(|(name, value)| format!("{name} = {value}")));
                let described = if described.is_empty() { "no change".into() } else { described.join(", ") };
                tx.audit(audit.saying(format!("Set MCP access: {described}"))).await
            })
            .await?;
        self.apply_mcp_limit(Budget::Mcp);
        self.apply_mcp_limit(Budget::McpMutations);
        Ok(self.mcp_access_in_force())
    }

    /// Brings an MCP window up to date. Returns a number that changes with its limit, which starts a new
    /// shared window.
    pub(super) fn apply_mcp_limit(&self, budget: Budget) -> i64 {
        let limit = match budget {
            Budget::Mcp => self.mcp_access_in_force().permit_limit,
            Budget::McpMutations => self.mcp_access_in_force().mutation_permit_limit,
            _ => return 0,
        };
        self.window(budget).set_limit(limit);
        self.store.directory().options.get(&generation_option(budget)).unwrap_or(0)
    }

    fn mcp_access_in_settings(&self) -> McpAccess {
        McpAccess {
            enabled: self.has_mcp,
            allow_payloads: true,
            permit_limit: self.settings.mcp.limit,
            mutation_permit_limit: self.settings.mcp_mutations.limit,
        }
    }

    fn mcp_access_in_force(&self) -> McpAccess {
        in_force(&self.store.directory().options, self.mcp_access_in_settings())
    }
}

fn in_force(options: &Options, ceiling: McpAccess) -> McpAccess {
    let lowered = |budget: Budget, ceiling: u32| options.get(budget.name()).unwrap_or(ceiling).min(ceiling);
    McpAccess {
        enabled: ceiling.enabled && options.get(ENABLED).unwrap_or(true),
        allow_payloads: options.get(PAYLOADS).unwrap_or(false),
        permit_limit: lowered(Budget::Mcp, ceiling.permit_limit),
        mutation_permit_limit: lowered(Budget::McpMutations, ceiling.mutation_permit_limit),
    }
}

/// The new value of each, by its name.
fn options_changed_by(
    change: McpAccessChange,
    before: McpAccess,
    ceiling: McpAccess,
) -> Result<BTreeMap<&'static str, String>> {
    if change.enabled == Some(true) && !ceiling.enabled {
        let detail = "MCP is off in the settings. Set Mcp:Enabled to true, and restart.";
        return Err(Error::invalid("mcp_not_configured", detail));
    }
    let mut options = BTreeMap::new();
    if let Some(enabled) = change.enabled.filter(|wanted| *wanted != before.enabled) {
        options.insert(ENABLED, enabled.to_string());
    }
    if let Some(allowed) = change.allow_payloads.filter(|wanted| *wanted != before.allow_payloads) {
        options.insert(PAYLOADS, allowed.to_string());
    }
    if let Some(limit) = change.permit_limit.filter(|wanted| *wanted != before.permit_limit) {
        check_range("permitLimit", limit, 1..=ceiling.permit_limit)?;
        options.insert(Budget::Mcp.name(), limit.to_string());
    }
    if let Some(limit) = change.mutation_permit_limit.filter(|wanted| *wanted != before.mutation_permit_limit) {
        check_range("mutationPermitLimit", limit, 1..=ceiling.mutation_permit_limit)?;
        options.insert(Budget::McpMutations.name(), limit.to_string());
    }
    Ok(options)
}

fn generation_option(budget: Budget) -> String {
    format!("{}.generation", budget.name())
}
