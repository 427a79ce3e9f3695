use leptos::prelude::*;
use weir_model::{FailingAddress, LimiterReport, SecurityReport, User};

use crate::components::*;
use crate::{Page, format};

pub fn page(report: &SecurityReport) -> Page {
    let limits = &report.limits;
    let warnings = limits.warnings.iter().map(|warning| notice("warn", warning.clone())).collect_view();
    let refused: u64 = limits.policies.iter().flat_map(|policy| &policy.refused_by_minute).sum();
    let figures = stats(vec![
        ("Refused in the last hour", refused as i64, "warn", None),
        ("Locked accounts", report.locked_accounts.len() as i64, "bad", None),
        ("Active circuits", limits.circuits.active as i64, "", None),
        ("Retained circuits", limits.circuits.retained as i64, "", None),
        ("Hub streams", limits.circuits.hub_streams as i64, "", None),
    ]);
    let (state, button, wanted) = match report.require_second_factor {
        true => ("Everyone who signs in with a password must have a second factor.", "Make it optional", ""),
        false => (
            "A second factor is optional. Rate limits only slow a patient attacker; a second factor stops one.",
            "Require it of everyone",
            "true",
        ),
    };
    let requirement =
        post_form("/admin/security/second-factor", "", views![hidden("required", wanted), submit(button, "")]);
    let names = &["Limiter", "Setting", "~In use", "~#Admitted", "#Refused", "~Last hour"];
    Page::new("Security")
        .fixed(heading("Security", "Limiters and circuits are this replica's, counted since it started.", vec![]))
        .live("summary", (warnings, figures))
        .live(
            "limiters",
            panel("Limiters", table(names, limits.policies.iter().map(limiter_row).collect(), ().into_any())),
        )
        .live("throttled", panel("Who is being throttled", throttled(&limits.policies)))
        .live(
            "sign-ins",
            columns(views![
                panel("Failed sign-ins in the last day", sprays(report)),
                panel("Locked accounts", locked(report))
            ]),
        )
        .fixed(panel("Second factor", padded(views![paragraph(state), requirement])))
}

fn limiter_row(policy: &LimiterReport) -> (String, Vec<AnyView>) {
    let setting = match (policy.permit_limit, policy.window_seconds, policy.queue_limit) {
        _ if !policy.enabled => badge("warn", "Off"),
        (Some(limit), Some(seconds), _) => format!(
            "{limit} in {seconds} s{}",
            if policy.algorithm.as_deref() == Some("Smooth") { ", smooth" } else { "" }
        )
        .into_any(),
        (Some(limit), None, Some(queue @ 1..)) => format!("{limit} at once, {queue} queued").into_any(),
        (Some(limit), None, _) => format!("{limit} at once").into_any(),
        (None, ..) => "When CPU is short".into_any(),
    };
    let in_use = match (policy.running, policy.queued, policy.partitions) {
        (Some(running), Some(queued @ 1..), _) => format!("{running}, and {queued} queued"),
        (Some(running), ..) => running.to_string(),
        (None, _, callers) => callers.map(|callers| format::count(callers as i64, "caller")).unwrap_or_default(),
    };
    let trend: Vec<i64> = policy.refused_by_minute.iter().map(|count| *count as i64).collect();
    let [admitted, refused] = [policy.admitted, policy.refused].map(|count| format::number(count as i64));
    (
        format!("l-{}", policy.name.replace(' ', "-")),
        views![mono(&policy.name), setting, muted(in_use), admitted, refused, sparkline(&trend, "the last hour")],
    )
}

fn throttled(policies: &[LimiterReport]) -> AnyView {
    let mut callers: Vec<_> =
        policies.iter().flat_map(|policy| policy.throttled.iter().map(|caller| (&policy.name, caller))).collect();
    callers.sort_by_key(|(_, caller)| std::cmp::Reverse(caller.last_at));
    let rows = callers.into_iter().take(20).map(|(name, caller)| {
        let cells =
            views![caller.partition.clone(), mono(name), format::number(caller.refused as i64), ago(caller.last_at)];
        (format!("c-{name}-{}", caller.partition).replace(' ', "-"), cells)
    });
    table(&["Caller", "Limiter", "#Refused", "~#Last"], rows.collect(), empty("Nobody", "No request has been refused."))
}

fn sprays(report: &SecurityReport) -> AnyView {
    let row = |it: &FailingAddress| {
        (format!("f-{}", it.address), views![mono(&it.address), it.accounts, it.attempts, ago(it.last_at)])
    };
    let none = empty(
        "None",
        "An address that tries many different accounts would show here, even if it stayed under the limit.",
    );
    table(&["Address", "#Accounts", "#Attempts", "~#Last"], report.failing_addresses.iter().map(row).collect(), none)
}

fn locked(report: &SecurityReport) -> AnyView {
    let row = |user: &User| {
        let unlock = post_button(format!("/admin/users/{}/unlock", user.id), "Unlock", "small");
        (format!("u{}", user.id), views![user.email.clone(), user.locked_until.map(ago), unlock])
    };
    table(
        &["Account", "Opens", "#Actions"],
        report.locked_accounts.iter().map(row).collect(),
        empty("None", "No account is locked."),
    )
}
