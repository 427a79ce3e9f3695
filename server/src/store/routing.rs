//! Endpoints and their subscriptions, held in memory so that a publish reads neither.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use weir_model::Endpoint;

use super::{Db, Withdrawal};
use crate::error::Result;

/// A commit that relies on it checks its revision, so one that is behind does no harm.
#[derive(Clone, Default)]
pub struct Routing {
    pub(super) revision: Option<i64>,
    endpoints: BTreeMap<String, Arc<Routes>>,
    by_type: HashMap<String, Arc<Audience>>,
}

/// One endpoint, and what reaches it.
pub struct Routes {
    pub endpoint: Endpoint,
    pub subscriptions: BTreeSet<String>,
    /// By event type, the last message that was withdrawn from delivery.
    pub withdrawn: BTreeMap<String, i64>,
}

/// Who subscribes to one event type.
#[derive(Clone, Default)]
pub struct Audience {
    pub endpoints: BTreeSet<String>,
    /// The one of them that is still being given the type's unrouted events.
    pub heir: Option<String>,
}

/// The endpoints that have changed, whole.
pub(super) struct Update {
    revision: i64,
    endpoints: Vec<Endpoint>,
    subscriptions: Vec<Subscription>,
    withdrawals: Vec<Withdrawal>,
}

#[derive(sqlx::FromRow)]
struct Subscription {
    endpoint_id: String,
    event_type_id: String,
    inherits: bool,
}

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

    pub fn audience(&self, event_type: &str) -> &Audience {
        static NOBODY: Audience = Audience { endpoints: BTreeSet::new(), heir: None };
        self.by_type.get(event_type).map_or(&NOBODY, |audience| audience)
    }

    /// The event types whose unrouted events have a subscriber to go to.
    pub fn types_with_an_heir(&self) -> Vec<String> {
        let inherited = self.by_type.iter().filter(|(_, audience)| audience.heir.is_some());
        inherited.map(|(event_type, _)| event_type.clone()).collect()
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
            let audience = Arc::make_mut(self.by_type.entry(event_type_id).or_default());
            if inherits {
                audience.heir = Some(endpoint_id.clone());
            }
            audience.endpoints.insert(endpoint_id);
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
            let Some(audience) = self.by_type.get_mut(event_type).map(Arc::make_mut) else { continue };
            audience.endpoints.remove(endpoint);
            audience.heir.take_if(|heir| heir == endpoint);
            if audience.endpoints.is_empty() {
                self.by_type.remove(event_type);
            }
        }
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
