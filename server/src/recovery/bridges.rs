//! What Weir keeps about its bridges: who runs each, how it stands, and which endpoints are its own.

use weir_model::{Action, Bridge, BridgeState, BridgeStatus, Timestamp};

use super::endpoints::create_in;
use crate::error::{Error, Result};
use crate::ids::new_id;
use crate::rights::{Agent, Authorized, to};
use crate::settings::BridgeSettings;
pub use crate::store::StoredBridge;
use crate::store::{NewAudit, Store};

/// After so long without word from its holder, another replica takes a bridge over.
const HOLD_SECONDS: i64 = 10;
/// Senders choose the names of queues, so one bridge must not be able to use up all endpoints.
const MAX_ENDPOINTS: usize = 200;

pub struct Bridges {
    store: Store,
    settings: Vec<BridgeSettings>,
    /// Names this process.
    holder: String,
}

impl Bridges {
    pub fn new(store: Store, settings: Vec<BridgeSettings>) -> Self {
        Self { store, settings, holder: new_id() }
    }

    pub async fn list(&self, _: &Authorized<to::ViewAdministration>) -> Result<Vec<Bridge>> {
        let mut bridges = Vec::new();
        for settings in &self.settings {
            let stored = self.store.bridge(&settings.name).await?.unwrap_or_default();
            let state =
                if stored.held_until > self.store.now() { stored.status.state } else { BridgeState::Connecting };
            bridges.push(Bridge {
                name: settings.name.clone(),
                kind: settings.kind,
                host: settings.url.host_str().unwrap_or_default().to_owned(),
                queue: settings.queue.clone(),
                quiet_seconds: settings.quiet_seconds,
                endpoints: self.endpoints_of(&settings.name),
                status: BridgeStatus { state, ..stored.status },
            });
        }
        Ok(bridges)
    }

    pub fn now(&self) -> Timestamp {
        self.store.now()
    }

    /// `None` while another replica runs it.
    pub async fn hold(&self, bridge: &BridgeSettings) -> Result<Option<StoredBridge>> {
        let name = bridge.name.clone();
        let holder = self.holder.clone();
        // One process serves a SQLite file, so an earlier holder has ended.
        let free_since = if self.store.is_shared() { self.now() } else { Timestamp(i64::MAX) };
        let until = self.now().plus_seconds(HOLD_SECONDS);
        let held =
            self.store.write(move |tx| async move { tx.hold_bridge(&name, &holder, free_since, until).await }).await?;
        for id in held.iter().flat_map(|_| self.endpoints_of(&bridge.name)) {
            self.take_endpoint(bridge, &id).await?;
        }
        Ok(held)
    }

    /// Saves how it stands, and keeps the hold. False if that has been lost.
    pub async fn report(&self, name: &str, mut bridge: StoredBridge, is_news: bool) -> Result<bool> {
        bridge.held_until = self.now().plus_seconds(HOLD_SECONDS);
        let name = name.to_owned();
        let holder = self.holder.clone();
        self.store.write(move |tx| async move { tx.save_bridge(&name, &holder, &bridge, is_news).await }).await
    }

    pub fn endpoints_of(&self, bridge: &str) -> Vec<String> {
        let routing = self.store.routing();
        let own = routing.all().map(|routes| &routes.endpoint).filter(|it| it.bridge.as_deref() == Some(bridge));
        let mut ids = Vec::from_iter(own.map(|endpoint| endpoint.id.clone()));
        ids.sort_unstable();
        ids
    }

    /// The bridge's endpoint of this name. It is `<bridge>:<name>` if the name is another's, and the bridge's own name
    /// once it has too many.
    pub async fn agent_for(&self, bridge: &BridgeSettings, name: &str) -> Result<Agent> {
        let own = self.endpoints_of(&bridge.name);
        let names = [name.to_owned(), format!("{}:{name}", bridge.name)];
        let fits = own.len() < MAX_ENDPOINTS;
        let known = names.iter().find(|id| own.contains(id));
        let new = names.iter().filter(|_| fits && known.is_none());
        for id in known.into_iter().chain(new).chain([&bridge.publisher()]) {
            if self.take_endpoint(bridge, id).await? {
                return Ok(Agent::inside(id));
            }
        }
        Err(Error::conflict(
            "endpoint_exists",
            format!("The endpoints for {name} are all another's. Rename the bridge."),
        ))
    }

    /// False if it is an agent's, or another bridge's.
    async fn take_endpoint(&self, bridge: &BridgeSettings, id: &str) -> Result<bool> {
        let routing = self.store.routing();
        let live = routing.of(id).map(|routes| &routes.endpoint);
        if live.or(routing.retired(id)).is_some_and(|endpoint| endpoint.bridge.as_ref() != Some(&bridge.name)) {
            return Ok(false);
        }
        if live.is_some_and(|endpoint| endpoint.quiet_seconds == Some(bridge.quiet_seconds)) {
            return Ok(true);
        }
        let audit = NewAudit::new(Action::ManageEndpoints, &bridge.publisher())
            .saying("Created the endpoint, for dead letters");
        let bridge = bridge.clone();
        let id = id.to_owned();
        self.store
            .write(move |tx| async move {
                if create_in(&tx, &id).await? {
                    tx.audit(NewAudit { endpoint_id: Some(id.clone()), ..audit }).await?;
                } else if tx
                    .lock_endpoint(&id)
                    .await?
                    .is_none_or(|endpoint| endpoint.bridge.as_ref() != Some(&bridge.name))
                {
                    return Ok(false);
                }
                tx.give_endpoint_to_bridge(&id, &bridge.name, bridge.quiet_seconds).await.map(|()| true)
            })
            .await
    }
}
