//! Weir's limiters, built from the kit.

pub mod mcp_access;
pub mod report;
mod shared;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use weir_edge::{
    Algorithm, Allowance, BufferBudget, Circuits, Client, Concurrency, Gate, Refusal, Share, Shares, Window,
};

use crate::app::App;
use crate::queue::{Place, Places};
use crate::settings::LimitSettings;
use crate::signals::Wants;
use crate::store::Store;

/// The named policies that count requests in a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    Admin,
    Search,
    Login,
    Intelligence,
    Mcp,
    McpMutations,
}

pub const RECEIVE_POLICY: &str = "nimbus-agent-receive";

impl Budget {
    pub const ALL: [Self; 6] =
        [Self::Admin, Self::Search, Self::Login, Self::Intelligence, Self::Mcp, Self::McpMutations];

    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "nimbus-admin",
            Self::Search => "nimbus-search",
            Self::Login => "nimbus-login",
            Self::Intelligence => "nimbus-intelligence",
            Self::Mcp => "nimbus-mcp",
            Self::McpMutations => "nimbus-mcp-mutations",
        }
    }
}

pub struct Limits {
    windows: [Window; 6],
    pub receive: Arc<Places>,
    agents: Shares,
    pub gate: Gate,
    pub circuits: Arc<Circuits>,
    pub hub_streams: Concurrency,
    pub buffers: BufferBudget,
    saw_untrusted_forwarding: AtomicBool,
    counting_locally: AtomicBool,
}

/// A long-poll's place under the receive policy.
pub struct ReceivePermit {
    pub place: Place,
    _share: Option<Share>,
}

impl Limits {
    pub fn new(settings: &LimitSettings, store: &Store) -> Self {
        let clock = store.clock();
        let rate = |budget| match budget {
            Budget::Admin => settings.admin,
            Budget::Search => settings.search,
            Budget::Login => settings.login,
            Budget::Intelligence => settings.intelligence,
            Budget::Mcp => settings.mcp,
            Budget::McpMutations => settings.mcp_mutations,
        };
        Self {
            windows: Budget::ALL.map(|budget| Window::new(budget.name(), rate(budget), clock.clone())),
            receive: Places::new(RECEIVE_POLICY, settings.receive_permits, settings.receive_queue, store.clone()),
            agents: Shares::default(),
            gate: Gate::new(settings.gate, clock.clone()),
            circuits: Circuits::new(settings.circuits, clock.clone()),
            hub_streams: Concurrency::new("MaxHubStreams", settings.max_hub_streams, 0, clock.clone()),
            buffers: BufferBudget::default(),
            saw_untrusted_forwarding: AtomicBool::new(false),
            counting_locally: AtomicBool::new(false),
        }
    }

    pub fn window(&self, budget: Budget) -> &Window {
        &self.windows[budget as usize]
    }

    pub fn sweep(&self) {
        self.windows.iter().chain([&self.gate.addresses, &self.gate.users]).for_each(Window::sweep);
    }

    pub fn note_untrusted_forwarding(&self) {
        if !self.saw_untrusted_forwarding.swap(true, Relaxed) {
            tracing::warn!("{}", report::UNTRUSTED_FORWARDING);
        }
    }
}

/// Spends one permit. There is no allowance to report when the kill switch is on.
pub async fn spend(app: &App, budget: Budget, partition: &str) -> Result<Option<Allowance>, Refusal> {
    if !app.settings.limits.enabled {
        return Ok(None);
    }
    let window = app.limits.window(budget);
    let generation = mcp_access::apply_limit(app, budget);
    if app.store.is_shared() && window.rate().algorithm == Algorithm::FixedWindow {
        shared::spend(app, window, partition, generation).await.map(Some)
    } else {
        window.spend(partition).map(Some)
    }
}

pub fn address_partition(app: &App, client: &Client) -> String {
    client.partition(app.settings.limits.gate.ipv6_prefix_bits).to_string()
}

/// Refuses a partition whose window is used up, without spending from one that is not.
pub fn refuse_if_exhausted(window: &Window, partition: &str) -> Result<(), Refusal> {
    window.exhausted_for(partition).map_or(Ok(()), |wait| Err(window.meter().refuse(partition, Some(wait))))
}

/// Waits for a long-poll's turn.
pub async fn admit_receive(app: &App, partition: &str, wants: Wants) -> Result<Option<ReceivePermit>, Refusal> {
    let (settings, Limits { receive, agents, .. }) = (&app.settings.limits, &app.limits);
    if !settings.enabled {
        return Ok(None);
    }
    let share = match settings.receive_per_agent {
        0 => None,
        cap => Some(agents.take(partition, cap).ok_or_else(|| receive.meter().refuse(partition, None))?),
    };
    Ok(Some(ReceivePermit { place: receive.acquire(wants, partition).await?, _share: share }))
}
