//! What an Owner lets assistants do. The settings are the ceiling.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::{Action, McpAccess};

use super::Budget;
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Operator;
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

fn generation_option(budget: Budget) -> String {
    format!("{}.generation", budget.name())
}

pub fn ceiling(app: &App) -> McpAccess {
    let limits = &app.settings.limits;
    let (permit_limit, mutation_permit_limit) = (limits.mcp.limit, limits.mcp_mutations.limit);
    McpAccess { enabled: app.settings.mcp_enabled, allow_payloads: true, permit_limit, mutation_permit_limit }
}

pub fn current(app: &App) -> McpAccess {
    let (directory, ceiling) = (app.store.directory(), ceiling(app));
    let lowered = |budget: Budget, ceiling: u32| directory.option(budget.name()).unwrap_or(ceiling).min(ceiling);
    McpAccess {
        enabled: ceiling.enabled && directory.option(ENABLED).unwrap_or(true),
        allow_payloads: directory.option(PAYLOADS).unwrap_or(false),
        permit_limit: lowered(Budget::Mcp, ceiling.permit_limit),
        mutation_permit_limit: lowered(Budget::McpMutations, ceiling.mutation_permit_limit),
    }
}

/// Brings an MCP window up to date. Returns a number that changes with its limit, which starts a new
/// shared window.
pub(super) fn apply_limit(app: &App, budget: Budget) -> i64 {
    let limit = match budget {
        Budget::Mcp => current(app).permit_limit,
        Budget::McpMutations => current(app).mutation_permit_limit,
        _ => return 0,
    };
    app.limits.window(budget).set_limit(limit);
    app.store.directory().option(&generation_option(budget)).unwrap_or(0)
}

pub async fn change(app: &App, operator: &Operator, change: McpAccessChange) -> Result<McpAccess> {
    let audit = operator.authorize(app, Action::ManageSettings).await?;
    let (before, ceiling) = (current(app), ceiling(app));
    if change.enabled == Some(true) && !ceiling.enabled {
        return Err(Error::invalid(
            "mcp_not_configured",
            "MCP is off in the settings. Set Mcp:Enabled to true, and restart.",
        ));
    }
    let mut options: Vec<(String, String)> = Vec::new();
    for (name, wanted, was) in
        [(ENABLED, change.enabled, before.enabled), (PAYLOADS, change.allow_payloads, before.allow_payloads)]
    {
        options.extend(wanted.filter(|wanted| *wanted != was).map(|wanted| (name.into(), wanted.to_string())));
    }
    let limits = [
        (Budget::Mcp, "permitLimit", change.permit_limit, before.permit_limit, ceiling.permit_limit),
        (
            Budget::McpMutations,
            "mutationPermitLimit",
            change.mutation_permit_limit,
            before.mutation_permit_limit,
            ceiling.mutation_permit_limit,
        ),
    ];
    let mut generations = Vec::new();
    for (budget, field, wanted, was, ceiling) in limits {
        if let Some(limit) = wanted.filter(|wanted| *wanted != was) {
            options.push((budget.name().into(), check_range(field, limit, 1..=ceiling)?.to_string()));
            generations.push((generation_option(budget), fastrand::i64(..).to_string()));
        }
    }

    let changes: Vec<String> = options.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    let audit = audit.saying(format!(
        "Set MCP access: {}",
        if changes.is_empty() { "no change".into() } else { changes.join(", ") }
    ));
    app.store
        .write(move |tx| async move {
            for (name, value) in options.iter().chain(&generations) {
                tx.set_option(name, value).await?;
            }
            tx.audit(audit).await
        })
        .await?;
    apply_limit(app, Budget::Mcp);
    apply_limit(app, Budget::McpMutations);
    Ok(current(app))
}
