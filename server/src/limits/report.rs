//! What the limiters are set to, and what they have done.

use std::sync::atomic::Ordering::Relaxed;

use weir_edge::{Concurrency, Meter, Window};
use weir_model::{CircuitsReport, LimiterReport, LimitsReport, SecurityReport, ThrottledCaller, Timestamp};

use super::{Budget, mcp_access};
use crate::app::App;
use crate::error::Result;
use crate::identity::{second_factor, users};
use crate::queue::Places;
use crate::store::MISSING_NOTIFICATIONS;

pub(super) const UNTRUSTED_FORWARDING: &str = "X-Forwarded-* headers are arriving and are ignored. If Weir is behind a proxy, \
    all clients share the proxy's limits: set RateLimiting:TrustForwardedForHeader to true, and list it in RateLimiting:KnownProxies.";
pub(super) const COUNTING_LOCALLY: &str =
    "The database cannot be reached, so this replica is counting rate limits locally.";

pub fn warnings(app: &App) -> Vec<String> {
    let (settings, limits) = (&app.settings.limits, &app.limits);
    let conditions = [
        (
            !settings.enabled,
            "RateLimiting:Enabled is false: rate limiting is disabled for all named policies. Lockout and the ceilings stay on.",
        ),
        (!settings.gate.enabled, "UiRateLimiting:Enabled is false: nothing limits requests from browsers."),
        (limits.saw_untrusted_forwarding.load(Relaxed), UNTRUSTED_FORWARDING),
        (limits.counting_locally.load(Relaxed), COUNTING_LOCALLY),
        (app.store.misses_notifications(), MISSING_NOTIFICATIONS),
        (limits.gate.overload.is_shedding(), "Weir is short of CPU, and is turning anonymous requests away."),
        (crate::logging::dropped_lines() > 0, "Log lines have been dropped, because the log was read too slowly."),
    ];
    conditions.into_iter().filter(|(holds, _)| *holds).map(|(_, warning)| warning.to_owned()).collect()
}

pub fn limits(app: &App) -> LimitsReport {
    let (settings, limits) = (&app.settings.limits, &app.limits);
    let (gate, circuits) = (&limits.gate, limits.circuits.counts());
    let mut policies = vec![polls(&limits.receive, settings.enabled)];
    for budget in Budget::ALL {
        mcp_access::apply_limit(app, budget);
        policies.push(window(limits.window(budget), settings.enabled));
    }
    let signed_in = window(&gate.users, settings.gate.enabled && settings.gate.separate_signed_in);
    policies.extend([
        window(&gate.addresses, settings.gate.enabled),
        LimiterReport { name: "ui-window (signed in)".into(), ..signed_in },
        ceiling(&gate.concurrency, settings.gate.enabled, settings.gate.concurrency, Some(gate.in_flight())),
        meter(gate.overload.meter(), settings.gate.enabled),
        concurrency(app.hasher.turns(), true),
        ceiling(&limits.circuits.ceiling, true, settings.circuits.max_active, Some(circuits.active)),
        ceiling(&limits.circuits.per_user, true, settings.circuits.max_per_user, None),
        concurrency(&limits.hub_streams, true),
    ]);
    let circuits = CircuitsReport {
        active: circuits.active,
        retained: circuits.retained,
        hub_streams: limits.hub_streams.running(),
    };
    LimitsReport { enabled: settings.enabled, policies, circuits, warnings: warnings(app) }
}

pub async fn security(app: &App) -> Result<SecurityReport> {
    let now = app.now();
    let mut locked_accounts = users::list(app).await?;
    locked_accounts.retain(|user| user.locked_until.is_some());
    Ok(SecurityReport {
        limits: limits(app),
        require_second_factor: second_factor::is_required(app),
        locked_accounts,
        failing_addresses: app.store.failing_addresses(now.plus_seconds(-Timestamp::DAY)).await?,
    })
}

fn meter(meter: &Meter, enabled: bool) -> LimiterReport {
    let usage = meter.usage();
    let throttled = usage.throttled.into_iter();
    LimiterReport {
        name: meter.policy().into(),
        enabled,
        admitted: usage.admitted,
        refused: usage.refused,
        refused_by_minute: usage.refused_by_minute,
        throttled: throttled
            .map(|it| ThrottledCaller {
                partition: it.partition,
                refused: it.refused,
                last_at: Timestamp(it.last_unix_ms),
            })
            .collect(),
        ..LimiterReport::default()
    }
}

fn window(window: &Window, enabled: bool) -> LimiterReport {
    let rate = window.rate();
    LimiterReport {
        permit_limit: Some(rate.limit.into()),
        window_seconds: Some(rate.period.as_secs()),
        algorithm: Some(format!("{:?}", rate.algorithm)),
        partitions: Some(window.partitions() as u64),
        ..meter(window.meter(), enabled)
    }
}

fn ceiling(counts: &Meter, enabled: bool, limit: usize, running: Option<usize>) -> LimiterReport {
    LimiterReport {
        permit_limit: Some(limit as u64),
        running: running.map(|count| count as u64),
        ..meter(counts, enabled)
    }
}

fn polls(places: &Places, enabled: bool) -> LimiterReport {
    LimiterReport {
        queue_limit: Some(places.queue_limit() as u64),
        queued: Some(places.queued() as u64),
        ..ceiling(places.meter(), enabled, places.permit_limit(), Some(places.running()))
    }
}

fn concurrency(limiter: &Concurrency, enabled: bool) -> LimiterReport {
    let (permits, queue) = limiter.limits();
    LimiterReport {
        queue_limit: Some(queue as u64),
        queued: Some(limiter.queued() as u64),
        ..ceiling(limiter.meter(), enabled, permits, Some(limiter.running()))
    }
}
