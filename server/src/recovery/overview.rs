//! How healthy things are, from the maintained totals.

use std::collections::{BTreeMap, HashMap};

use weir_model::{Activity, Counts, EndpointHealth, EventTypeSummary, Overview, Range, Subscription, Timestamp};

use super::endpoints;
use crate::app::App;
use crate::error::{Error, Result};

pub async fn overview(app: &App) -> Result<Overview> {
    health(app, None).await
}

pub async fn endpoint(app: &App, id: &str) -> Result<EndpointHealth> {
    endpoints::find(app, id)?;
    health(app, Some(id)).await?.endpoints.pop().ok_or_else(|| Error::internal("an endpoint has vanished"))
}

/// Of one endpoint, or of all.
async fn health(app: &App, only: Option<&str>) -> Result<Overview> {
    let mut counts = Counts::default();
    let mut counts_by_endpoint = HashMap::<String, Counts>::new();
    for total in app.store.endpoint_totals(only).await? {
        counts.add(total.status, total.count);
        counts_by_endpoint.entry(total.id).or_default().add(total.status, total.count);
    }
    let type_polls = app.store.type_polls(only).await?;
    let type_polls: HashMap<(&str, &str), Timestamp> =
        type_polls.iter().map(|poll| ((&*poll.endpoint_id, &*poll.event_type_id), poll.last_poll_at)).collect();
    let mut times = app.store.endpoint_times(only).await?;
    times.sort_unstable_by(|one, other| one.id.cmp(&other.id));

    let routing = app.store.routing();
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

/// Of one event type, or of all.
pub async fn event_types(app: &App, only: Option<&str>) -> Result<Vec<EventTypeSummary>> {
    let routing = app.store.routing();
    let mut summaries = BTreeMap::new();
    for (id, description) in app.store.event_type_descriptions().await? {
        if only.is_none_or(|only| only == id) {
            let subscribers = routing.subscribers(&id).iter().cloned().collect();
            summaries.insert(id.clone(), EventTypeSummary { id, description, subscribers, counts: Counts::default() });
        }
    }
    for total in app.store.event_type_totals(only).await? {
        if let Some(summary) = summaries.get_mut(&total.id) {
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
