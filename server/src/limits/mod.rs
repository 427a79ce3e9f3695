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
    Algorithm, Allowance, BufferBudget, Circuits, Client, Concurrency, Gate, ProofOfWork, Rate, Refusal, Share, Shares,
    Tls, Window, Work,
};

use crate::error::Result;
use crate::pacer::Pacer;
use crate::secret::SigningKey;
use crate::settings::{LimitSettings, Settings};
use crate::signals::Wants;
use crate::store::Store;

pub const RECEIVE_POLICY: &str = "nimbus-agent-receive";
/// Holds a whole default login window, so that one address's burst is never refused by the queue.
const PASSWORDS_QUEUED: usize = 64;
/// Their hashes then take about a quarter of it.
const PLACES_SOLD_PER_CPU_SECOND: f64 = 3.0;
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
    Publish,
}

impl Budget {
    pub const ALL: [Self; 7] =
        [Self::Admin, Self::Search, Self::Login, Self::Intelligence, Self::Mcp, Self::McpMutations, Self::Publish];

    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "nimbus-admin",
            Self::Search => "nimbus-search",
            Self::Login => "nimbus-login",
            Self::Intelligence => "nimbus-intelligence",
            Self::Mcp => "nimbus-mcp",
            Self::McpMutations => "nimbus-mcp-mutations",
            Self::Publish => "nimbus-agent-publish",
        }
    }
}

pub struct Limits {
    pub receive: Arc<Places>,
    pub gate: Gate,
    pub circuits: Arc<Circuits>,
    pub hub_streams: Concurrency,
    pub password_queue: Concurrency,
    /// For known browsers, whom no crowd in the other queue can keep waiting.
    pub known_browser_queue: Concurrency,
    pub buffers: BufferBudget,
    proof_of_work: ProofOfWork,
    tls: Option<Arc<Tls>>,
    windows: [Window; 7],
    agents: Shares,
    pacer: Pacer,
    settings: LimitSettings,
    has_mcp: bool,
    store: Store,
    saw_untrusted_forwarding: AtomicBool,
    saw_foreign_circuit: AtomicBool,
    is_counting_locally: AtomicBool,
}

/// A long-poll's place under the receive policy.
pub struct ReceivePermit {
    pub place: Place,
    _share: Option<Share>,
}

impl Limits {
    pub fn new(
        store: Store,
        Settings { limits: settings, mcp_enabled, .. }: &Settings,
        key: &SigningKey,
        tls: Option<Arc<Tls>>,
    ) -> Self {
        let clock = store.clock();
        let rate = |budget| match budget {
            Budget::Admin => settings.admin,
            Budget::Search => settings.search,
            Budget::Login => settings.login,
            Budget::Intelligence => settings.intelligence,
            Budget::Mcp => settings.mcp,
            Budget::McpMutations => settings.mcp_mutations,
            Budget::Publish => Rate { limit: settings.publish.limit.max(1), ..settings.publish },
        };
        let cpus = weir_edge::cpu_quota();
        let hashes_at_once = (cpus / 2.0).ceil().clamp(1.0, 4.0) as usize;
        Self {
            receive: Places::new(RECEIVE_POLICY, settings.receive_permits, settings.receive_queue, store.clone()),
            gate: Gate::new(settings.gate, clock.clone()),
            circuits: Circuits::new(settings.circuits, clock.clone()),
            hub_streams: Concurrency::new("MaxHubStreams", settings.max_hub_streams, 0, clock.clone()),
            password_queue: Concurrency::new("password-queue", hashes_at_once, PASSWORDS_QUEUED, clock.clone()),
            known_browser_queue: Concurrency::new("known-browser-queue", 1, PASSWORDS_QUEUED, clock.clone()),
            buffers: BufferBudget::default(),
            proof_of_work: ProofOfWork::new(
                key.sign("proof of work").as_ref(),
                PLACES_SOLD_PER_CPU_SECOND * cpus,
                clock.clone(),
            ),
            tls,
            windows: Budget::ALL.map(|budget| Window::new(budget.name(), rate(budget), clock.clone())),
            agents: Shares::default(),
            pacer: Pacer::new(clock.clone()),
            settings: settings.clone(),
            has_mcp: *mcp_enabled,
            store,
            saw_untrusted_forwarding: AtomicBool::new(false),
            saw_foreign_circuit: AtomicBool::new(false),
            is_counting_locally: AtomicBool::new(false),
        }
    }

    pub fn window(&self, budget: Budget) -> &Window {
        &self.windows[budget as usize]
    }

    /// False for a policy that is off until it is given a limit.
    pub fn is_set(&self, budget: Budget) -> bool {
        budget != Budget::Publish || self.settings.publish.limit > 0
    }

    /// The work that would buy a stranger a place in line. There is none to do except under overload.
    pub fn challenge(&self) -> Option<String> {
        self.gate.overload.is_shedding().then(|| self.proof_of_work.challenge())
    }

    pub fn has_paid(&self, solution: Option<&str>, work: Work) -> bool {
        solution.is_some_and(|solution| self.proof_of_work.spend(solution, work))
    }

    /// Spends one permit. There is no allowance to report when the policy or the kill switch has it off.
    pub async fn spend(&self, budget: Budget, partition: &str) -> Result<Option<Allowance>, Refusal> {
        if !self.settings.enabled || !self.is_set(budget) {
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
        if self.pacer.is_due(&endpoint, NOTE_REFUSED_POLL_EVERY_SECONDS) {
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

    pub fn note_foreign_circuit(&self, origin: Option<String>, own: Option<String>) {
        self.saw_foreign_circuit.fetch_or(origin.is_some(), Relaxed);
        if self.pacer.is_due(report::FOREIGN_CIRCUIT, 60) {
            tracing::warn!(origin, own, "{}", report::FOREIGN_CIRCUIT);
        }
    }

    pub fn sweep(&self) {
        self.windows.iter().chain([&self.gate.addresses, &self.gate.users]).for_each(Window::sweep);
    }
}
