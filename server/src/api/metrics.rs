//! Prometheus metrics. Labels are route templates, limiter names and endpoints, all of which are bounded.

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use weir_model::{EndpointHealth, LimiterReport};

use crate::error::{Error, Result};
use crate::limits::report;
use crate::recovery::overview;
use crate::web::Web;
use crate::web::describe::{Operation, Output};

/// Prometheus's text format.
pub struct Exposition(String);

impl IntoResponse for Exposition {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], self.0).into_response()
    }
}

impl Output for Exposition {
    fn describe(operation: &mut Operation<'_>) {
        operation.answers::<String>("200", "Done.", "text/plain");
    }
}

type Labels = [(&'static str, String); 1];

/// The library writes label values as they are.
fn label(name: &'static str, value: &str) -> Labels {
    [(name, value.replace('\\', "\\\\").replace('"', "\\\""))]
}

pub async fn scrape(State(web): State<Web>) -> Result<Exposition> {
    let (app, mut registry) = (&web.app, Registry::with_prefix("weir"));
    let limits = report::limits(app);
    registry.register("http_requests", "Requests answered", web.requests.0.clone());
    let (refusals, dropped) = (Family::<Labels, Counter>::default(), Counter::<u64>::default());
    for policy in &limits.policies {
        refusals.get_or_create(&label("policy", &policy.name)).inc_by(policy.refused);
    }
    dropped.inc_by(crate::logging::dropped_lines());
    registry.register("refusals", "Requests that a limiter refused", refusals);
    registry.register("log_lines_dropped", "Log lines lost to a slow reader", dropped);

    let mut gauge = |name: &str, help: &str, values: Vec<(Labels, i64)>| {
        let family = Family::<Labels, Gauge>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).set(value);
        }
        registry.register(name, help, family);
    };
    let by_policy = |value: fn(&LimiterReport) -> Option<u64>| {
        limits
            .policies
            .iter()
            .filter_map(|policy| Some((label("policy", &policy.name), value(policy)? as i64)))
            .collect()
    };
    gauge("permit_limit", "A limiter's permits", by_policy(|policy| policy.permit_limit));
    gauge("permits_in_use", "Permits that are held", by_policy(|policy| policy.running));
    gauge("permits_queued", "Requests that wait for a permit", by_policy(|policy| policy.queued));
    let circuits = [("active", limits.circuits.active), ("retained", limits.circuits.retained)];
    gauge("circuits", "Live pages", circuits.map(|(state, count)| (label("state", state), count as i64)).into());

    // In an outage, the limiters are still worth scraping.
    let endpoints = overview::overview(app).await.map(|overview| overview.endpoints).unwrap_or_default();
    let by_endpoint = |value: &dyn Fn(&EndpointHealth) -> i64| {
        endpoints.iter().map(|it| (label("endpoint", &it.endpoint.id), value(it))).collect()
    };
    let oldest_wait =
        |health: &EndpointHealth| health.oldest_waiting_since.map_or(0, |since| app.now().seconds_since(since));
    gauge(
        "backlog_messages",
        "Deferred, pending and processing messages",
        by_endpoint(&|health| health.counts.backlog()),
    );
    gauge("failed_messages", "Failed and dead-lettered messages", by_endpoint(&|health| health.counts.failures()));
    gauge("oldest_wait_seconds", "The age of the oldest waiting message", by_endpoint(&oldest_wait));

    let mut text = String::new();
    prometheus_client::encoding::text::encode_registry(&mut text, &registry).map_err(Error::internal)?;
    // OpenMetrics leaves the suffix off a counter's HELP and TYPE lines, and this format has it on.
    for counter in ["weir_http_requests", "weir_refusals", "weir_log_lines_dropped"] {
        text = text.replace(&format!(" {counter} "), &format!(" {counter}_total "));
    }
    Ok(Exposition(text))
}
