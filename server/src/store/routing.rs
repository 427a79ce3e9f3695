//! Endpoints and their subscriptions, held in memory so that a publish reads neither.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use weir_model::Endpoint;

use super::record::record;
use super::{Db, Withdrawal};
use crate::error::Result;

/// A commit that relies on it checks its revision, so one that is behind does no harm.
#[derive(Clone, Default)]
pub struct Routing {
    pub(super) revision: Option<i64>,
    endpoints: BTreeMap<String, Arc<Routes>>,
    subscribers: HashMap<String, Arc<BTreeSet<String>>>,
    /// By event type, the subscriber that is still being given its unrouted events.
    heirs: BTreeMap<String, String>,
}

/// One endpoint, and what reaches it.
pub struct Routes {
    pub endpoint: Endpoint,
    pub subscriptions: BTreeSet<String>,
    /// By event type, the last message that was withdrawn from delivery.
    pub withdrawn: BTreeMap<String, i64>,
}

/// The endpoints that have changed, whole.
pub(super) struct Update {
    revision: i64,
    endpoints: Vec<Endpoint>,
    subscriptions: Vec<Subscription>,
    withdrawals: Vec<Withdrawal>,
}

struct Subscription {
    endpoint_id: String,
    event_type_id: String,
    inherits: bool,
}

record!(Subscription { endpoint_id, event_type_id, inherits });

impl Routing {
    /// In the order of their ids.
    pub fn all(&self) -> impl ExactSizeIterator<Item = &Routes> {
        self.endpoints.values().map(|routes| &**routes)
    }

    pub fn endpoint_ids(&self) -> Vec<String> {
        self.endpoints.keys().cloned().collect()
    }

    pub fn of(&self, endpoint: &str) -> Option<&Routes> {
        self.endpoints.get(endpoint).map(|routes| &**routes)
    }

    pub fn subscribers(&self, event_type: &str) -> &BTreeSet<String> {
        static NOBODY: BTreeSet<String> = BTreeSet::new();
        self.subscribers.get(event_type).map_or(&NOBODY, |subscribers| subscribers)
    }

    pub fn heir(&self, event_type: &str) -> Option<&String> {
        self.heirs.get(event_type)
    }

    /// The event types whose unrouted events have a subscriber to go to.
    pub fn inherited(&self) -> impl Iterator<Item = &String> {
        self.heirs.keys()
    }

    /// Those of them whose heir also gets `event_type`, and so must not get it first.
    pub(super) fn inherited_before<'a>(&'a self, event_type: &'a str) -> impl Iterator<Item = &'a String> {
        let ahead = self.heirs.iter().filter(move |(_, heir)| self.subscribers(event_type).contains(*heir));
        ahead.map(|(inherited, _)| inherited)
    }

    /// Returns the ids of the endpoints that changed.
    pub(super) fn apply(&mut self, update: Update) -> BTreeSet<String> {
        let mut changed = BTreeMap::new();
        for endpoint in update.endpoints {
            self.forget_subscriptions(&endpoint.id);
            let routes = Routes { endpoint, subscriptions: BTreeSet::new(), withdrawn: BTreeMap::new() };
            changed.insert(routes.endpoint.id.clone(), routes);
        }
        for Subscription { endpoint_id, event_type_id, inherits } in update.subscriptions {
            // An endpoint that changed between the queries is read by the next update.
            let Some(routes) = changed.get_mut(&endpoint_id) else { continue };
            routes.subscriptions.insert(event_type_id.clone());
            if inherits {
                self.heirs.insert(event_type_id.clone(), endpoint_id.clone());
            }
            Arc::make_mut(self.subscribers.entry(event_type_id).or_default()).insert(endpoint_id);
        }
        for withdrawal in update.withdrawals {
            let Some(routes) = changed.get_mut(&withdrawal.endpoint_id) else { continue };
            let last_seq = routes.withdrawn.entry(withdrawal.event_type_id).or_default();
            *last_seq = withdrawal.last_seq.max(*last_seq);
        }
        let ids = changed.keys().cloned().collect();
        self.endpoints.extend(changed.into_iter().map(|(id, routes)| (id, Arc::new(routes))));
        self.revision = Some(update.revision);
        ids
    }

    fn forget_subscriptions(&mut self, endpoint: &str) {
        for event_type in self.endpoints.get(endpoint).iter().flat_map(|routes| &routes.subscriptions) {
            let Some(subscribers) = self.subscribers.get_mut(event_type).map(Arc::make_mut) else { continue };
            subscribers.remove(endpoint);
            if subscribers.is_empty() {
                self.subscribers.remove(event_type);
            }
        }
        self.heirs.retain(|_, heir| heir != endpoint);
    }
}

impl Db {
    pub(super) async fn load_routing(&self, known: &Routing, revision: i64) -> Result<Update> {
        let since = known.revision.filter(|known| *known < revision).unwrap_or(-1);
        let changed = "endpoint_id IN (SELECT id FROM endpoints WHERE revision > $1)";
        Ok(Update {
            revision,
            endpoints: self.all("SELECT * FROM endpoints WHERE revision > $1", &[&since]).await?,
            subscriptions: self.all(&format!("SELECT * FROM subscriptions WHERE {changed}"), &[&since]).await?,
            withdrawals: self.all(&format!("SELECT * FROM withdrawals WHERE {changed}"), &[&since]).await?,
        })
    }
}
