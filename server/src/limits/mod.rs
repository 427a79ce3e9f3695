//! Weir's limiters, built from the kit.

mod mcp_access;
mod places;
mod report;
mod shared;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use mcp_access::McpAccessChange;
pub use places::{Place, Places};
use weir_edge::{
    Algorithm, Allowance, BufferBudget, Circuits, Client, Concurrency, Gate, Refusal, Share, Shares, Window,
};

use crate::error::Result;
use crate::pacer::Pacer;
use crate::settings::{LimitSettings, Settings};
use crate::signals::Wants;
use crate::store::Store;

pub const RECEIVE_POLICY: &str = "nimbus-agent-receive";
/// Holds a whole default login window, so that one address's burst is never refused by the queue.
const PASSWORDS_QUEUED: usize = 64;
const NOTE_REFUSED_POLL_EVERY_SECONDS: u64 = 20;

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
    pub receive: Arc<Places>,
    pub gate: Gate,
    pub circuits: Arc<Circuits>,
    pub hub_streams: Concurrency,
    pub password_queue: Concurrency,
    pub buffers: BufferBudget,
    windows: [Window; 6],
    agents: Shares,
    refused_polls: Pacer,
    settings: LimitSettings,
    has_mcp: bool,
    store: Store,
    saw_untrusted_forwarding: AtomicBool,
    is_counting_locally: AtomicBool,
}

/// A long-poll's place under the receive policy.
pub struct ReceivePermit {
    pub place: Place,
    _share: Option<Share>,
}

impl Limits {
    pub fn new(store: Store, Settings { limits: settings, mcp_enabled, .. }: &Settings) -> Self {
        let clock = store.clock();
        let rate = |budget| match budget {
            Budget::Admin => settings.admin,
            Budget::Search => settings.search,
            Budget::Login => settings.login,
            Budget::Intelligence => settings.intelligence,
            Budget::Mcp => settings.mcp,
            Budget::McpMutations => settings.mcp_mutations,
        };
        let hashes_at_once = (weir_edge::cpu_quota() / 2.0).ceil().clamp(1.0, 4.0) as usize;
        Self {
            receive: Places::new(RECEIVE_POLICY, settings.receive_permits, settings.receive_queue, store.clone()),
            gate: Gate::new(settings.gate, clock.clone()),
            circuits: Circuits::new(settings.circuits, clock.clone()),
            hub_streams: Concurrency::new("MaxHubStreams", settings.max_hub_streams, 0, clock.clone()),
            password_queue: Concurrency::new("password-queue", hashes_at_once, PASSWORDS_QUEUED, clock.clone()),
            buffers: BufferBudget::default(),
            windows: Budget::ALL.map(|budget| Window::new(budget.name(), rate(budget), clock.clone())),
            agents: Shares::default(),
            refused_polls: Pacer::new(clock.clone()),
            settings: settings.clone(),
            has_mcp: *mcp_enabled,
            store,
            saw_untrusted_forwarding: AtomicBool::new(false),
            is_counting_locally: AtomicBool::new(false),
        }
    }

    pub fn window(&self, budget: Budget) -> &Window {
        &self.windows[budget as usize]
    }

    /// Spends one permit. There is no allowance to report when the kill switch is on.
    pub async fn spend(&self, budget: Budget, partition: &str) -> Result<Option<Allowance>, Refusal> {
        if !self.settings.enabled {
            return Ok(None);
        }
        let generation = self.apply_mcp_limit(budget);
        let window = self.window(budget);
        if self.store.is_shared() && window.rate().algorithm == Algorithm::FixedWindow {
            Box::pin(self.spend_shared(budget, partition, generation)).await.map(Some)
        } else {
            window.spend(partition).map(Some)
        }
    }

    /// Refuses a partition whose window is used up, without spending from one that is not.
    pub fn refuse_if_exhausted(&self, budget: Budget, partition: &str) -> Result<(), Refusal> {
        let window = self.window(budget);
        window.exhausted_for(partition).map_or(Ok(()), |wait| Err(window.meter().refuse(partition, Some(wait))))
    }

    pub fn address_partition(&self, client: &Client) -> String {
        client.partition(self.settings.gate.ipv6_prefix_bits).to_string()
    }

    /// Waits for a long-poll's turn.
    pub async fn admit_receive(&self, partition: &str, wants: Wants) -> Result<Option<ReceivePermit>, Refusal> {
        if !self.settings.enabled {
            return Ok(None);
        }
        let endpoint = wants.endpoint.clone();
        self.take_place(partition, wants).await.map(Some).inspect_err(|_| self.note_refused_poll(endpoint))
    }

    async fn take_place(&self, partition: &str, wants: Wants) -> Result<ReceivePermit, Refusal> {
        let share = match self.settings.receive_per_agent {
            0 => None,
            cap => Some(self.agents.take(partition, cap).ok_or_else(|| self.receive.meter().refuse(partition, None))?),
        };
        Ok(ReceivePermit { place: self.receive.acquire(wants, partition).await?, _share: share })
    }

    /// In the database, so that the endpoint's health is the same on every replica.
    fn note_refused_poll(&self, endpoint: String) {
        if self.refused_polls.is_due(&endpoint, NOTE_REFUSED_POLL_EVERY_SECONDS) {
            let store = self.store.clone();
            tokio::spawn(
                async move { store.write(move |tx| async move { tx.note_refused_poll(&endpoint).await }).await },
            );
        }
    }

    pub fn note_untrusted_forwarding(&self) {
        if !self.saw_untrusted_forwarding.swap(true, Relaxed) {
            tracing::warn!("{}", report::UNTRUSTED_FORWARDING);
        }
    }

    pub fn sweep(&self) {
        self.windows.iter().chain([&self.gate.addresses, &self.gate.users]).for_each(Window::sweep);
    }
}
