//! How healthy the endpoints are, from the maintained totals.

use std::collections::HashMap;

use tokio::sync::watch;
use weir_model::{Activity, Counts, EndpointHealth, Overview, Range, Subscription, Timestamp};

use super::endpoints::find_endpoint;
use crate::error::{Error, Result};
use crate::rights::{Authorized, to};
use crate::store::Store;

pub struct Health {
    store: Store,
}

impl Health {
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    pub async fn overview(&self, _: &Authorized<to::View>) -> Result<Overview> {
        self.read(None).await
    }

    pub async fn endpoint(&self, _: &Authorized<to::View>, id: &str) -> Result<EndpointHealth> {
        find_endpoint(&self.store, id)?;
        self.read(Some(id)).await?.endpoints.pop().ok_or_else(|| Error::internal("an endpoint has vanished"))
    }

    pub fn endpoint_ids(&self, _: &Authorized<to::View>) -> Vec<String> {
        self.store.routing().endpoint_ids()
    }

    /// It changes after each commit that an operator could see.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.store.signals().visible.subscribe()
    }

    /// Of one endpoint, or of all.
    async fn read(&self, only: Option<&str>) -> Result<Overview> {
        let mut counts = Counts::default();
        let mut counts_by_endpoint = HashMap::<String, Counts>::new();
        for total in self.store.endpoint_totals(only).await? {
            counts.add(total.status, total.count);
            counts_by_endpoint.entry(total.id).or_default().add(total.status, total.count);
        }
        let type_polls = self.store.type_polls(only).await?;
        let type_polls: HashMap<(&str, &str), Timestamp> =
            type_polls.iter().map(|poll| ((&*poll.endpoint_id, &*poll.event_type_id), poll.last_poll_at)).collect();
        let mut times = self.store.endpoint_times(only).await?;
        times.sort_unstable_by(|one, other| one.id.cmp(&other.id));

        let routing = self.store.routing();
        let endpoints = times.iter().filter_map(|times| {
            let routes = routing.of(&times.id)?;
            // A poll for any type counts for each of them.
            let subscriptions = routes.subscriptions.iter().map(|event_type| Subscription {
                event_type_id: event_type.clone(),
                last_poll_at: type_polls.get(&(&*times.id, &**event_type)).copied().max(times.last_poll_at),
            });
            let subscriptions: Vec<Subscription> = subscriptions.collect();
            Some(EndpointHealth {
                endpoint: routes.endpoint.clone(),
                counts: counts_by_endpoint.get(&times.id).copied().unwrap_or_default(),
                oldest_waiting_since: times.oldest_ready.into_iter().chain(times.oldest_held).min(),
                last_poll_at: subscriptions.iter().filter_map(|it| it.last_poll_at).chain(times.last_poll_at).max(),
                subscriptions,
            })
        });
        Ok(Overview { counts, endpoints: endpoints.collect() })
    }

    /// One point for each step of the range, oldest first.
    pub async fn activity(
        &self,
        _: &Authorized<to::View>,
        range: Range,
        endpoint: Option<&str>,
    ) -> Result<Vec<Activity>> {
        let step = range.step_seconds();
        let from = self.store.now().floor(step).plus_seconds(-step * (range.points() - 1));
        let empty_point = |index| Activity { at: from.plus_seconds(index * step), ..Activity::default() };
        let mut points: Vec<Activity> = (0..range.points()).map(empty_point).collect();
        for row in self.store.activity(step.min(Timestamp::HOUR), from, endpoint).await? {
            if let Some(point) = points.get_mut((row.at.seconds_since(from) / step) as usize) {
                point.completed += row.completed;
                point.failed += row.failed;
                point.latency_ms += row.latency_ms;
            }
        }
        Ok(points)
    }
}
