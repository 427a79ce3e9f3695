//! How healthy things are, from the maintained totals.

use std::collections::BTreeMap;

use weir_model::{Activity, Counts, EndpointHealth, EventTypeSummary, Overview, Range, Timestamp};

use super::endpoints;
use crate::app::App;
use crate::error::Result;

pub async fn overview(app: &App) -> Result<Overview> {
    let (mut subscriptions, polls) = (app.store.subscriptions().await?, app.store.last_polls().await?);
    let mut endpoints = BTreeMap::new();
    for (id, endpoint) in &app.store.directory().endpoints {
        let (endpoint, subscriptions) = (endpoint.clone(), subscriptions.remove(id).unwrap_or_default());
        let last_poll_at = subscriptions.iter().filter_map(|it| it.last_poll_at).chain(polls.get(id).copied()).max();
        let health = EndpointHealth {
            endpoint,
            counts: Counts::default(),
            oldest_waiting_since: None,
            last_poll_at,
            subscriptions,
        };
        endpoints.insert(id.clone(), health);
    }
    let mut counts = Counts::default();
    for total in app.store.totals().await? {
        counts.add(total.status, total.count);
        if let Some(health) = endpoints.get_mut(&total.endpoint_id) {
            health.counts.add(total.status, total.count);
            health.oldest_waiting_since = health.oldest_waiting_since.into_iter().chain(total.oldest).min();
        }
    }
    Ok(Overview { counts, endpoints: endpoints.into_values().collect() })
}

pub async fn endpoint(app: &App, id: &str) -> Result<EndpointHealth> {
    endpoints::find(app, id)?;
    let found = overview(app).await?.endpoints.into_iter().find(|health| health.endpoint.id == id);
    found.ok_or_else(|| crate::error::Error::internal("an endpoint has vanished"))
}

pub async fn event_types(app: &App) -> Result<Vec<EventTypeSummary>> {
    let directory = app.store.directory();
    let mut summaries = BTreeMap::new();
    for (id, description) in app.store.event_type_descriptions().await? {
        let subscribers = directory.subscribers(&id);
        summaries.insert(id.clone(), EventTypeSummary { id, description, subscribers, counts: Counts::default() });
    }
    for total in app.store.totals().await? {
        if let Some(summary) = summaries.get_mut(&total.event_type_id) {
            summary.counts.add(total.status, total.count);
        }
    }
    Ok(summaries.into_values().collect())
}

/// One point for each step of the range, oldest first.
pub async fn activity(app: &App, range: Range, endpoint: Option<&str>) -> Result<Vec<Activity>> {
    let (step, count) = range.steps();
    let from = app.now().floor(step).plus_seconds(-step * (count - 1));
    let mut points: Vec<_> =
        (0..count).map(|index| Activity { at: from.plus_seconds(index * step), ..Activity::default() }).collect();
    for row in app.store.activity(step.min(Timestamp::HOUR), from, endpoint).await? {
        if let Some(point) = points.get_mut((row.at.seconds_since(from) / step) as usize) {
            point.completed += row.completed;
            point.failed += row.failed;
            point.latency_ms += row.latency_ms;
        }
    }
    Ok(points)
}
