//! Event types, with their subscribers and their traffic.

use std::collections::BTreeMap;

use weir_model::{Counts, EventTypeDetail, EventTypeSummary};

use crate::error::{Error, Result};
use crate::rights::{Authorized, to};
use crate::store::{Store, TypeDescription};

pub struct EventTypes {
    store: Store,
}

impl EventTypes {
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    pub async fn list(&self, _: &Authorized<to::View>) -> Result<Vec<EventTypeSummary>> {
        let mut summaries = BTreeMap::new();
        for TypeDescription { id, description } in self.store.event_type_descriptions().await? {
            let summary =
                EventTypeSummary { subscribers: self.subscribers(&id), id, description, counts: Counts::default() };
            summaries.insert(summary.id.clone(), summary);
        }
        for total in self.store.event_type_totals(None).await? {
            if let Some(summary) = summaries.get_mut(&total.id) {
                summary.counts.add(total.status, total.count);
            }
        }
        Ok(summaries.into_values().collect())
    }

    pub async fn find(&self, _: &Authorized<to::View>, id: &str) -> Result<EventTypeDetail> {
        let missing = || Error::not_found("event_type_not_found", "No agent has defined this event type yet.");
        let event_type = self.store.event_type(id).await?.ok_or_else(missing)?;
        let mut counts = Counts::default();
        for total in self.store.event_type_totals(Some(id)).await? {
            counts.add(total.status, total.count);
        }
        Ok(EventTypeDetail { event_type, subscribers: self.subscribers(id), counts })
    }

    fn subscribers(&self, id: &str) -> Vec<String> {
        self.store.routing().subscribers(id).iter().cloned().collect()
    }
}
