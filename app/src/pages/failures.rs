use leptos::prelude::*;
use weir_model::{Action, FailureGroup, FailureGroupPage, Job, Message, MessagePage};

use super::jobs::job_table;
use crate::components::*;
use crate::{Context, Page, format, links};

pub fn list(context: &Context, groups: &FailureGroupPage, jobs: &[Job], latest: &[Message]) -> Page {
    let row = |group: &FailureGroup| {
        let title = view! { <a class="cause" href=links::group(&group.id)>{format::cause(&group.pattern, 160)}</a> };
        let cells = views![
            stacked(title, format!("{} · {}", group.endpoint_id, format::shorten(&group.sample_error, 140))),
            group_advice(context, group),
            sparkline(&group.trend, "the last 24 hours"),
            view! { <b>{format::number(group.count)}</b> },
            if group.waiting > 0 { format::number(group.waiting).into_any() } else { muted("0") },
            ago(group.last_seen),
        ];
        (format!("g{}", group.id), cells)
    };
    let names = &["Cause", "~Advice", "~24 hours", "#Failed", "#Waiting", "~#Last seen"];
    let none =
        empty("Nothing has failed", "When an agent fails a message, it appears here with others of the same cause.");
    let next = groups.continuation_token.as_ref().map(|token| links::with_query("/failures", &[("page", token)]));
    Page::new("Failures")
        .fixed(heading(
            "Failures",
            "Grouped by endpoint and cause. Those that hold up the most messages come first.",
            vec![],
        ))
        .live("groups", panel("Groups", (table(names, groups.groups.iter().map(row).collect(), none), next_page(next))))
        .live("jobs", (!jobs.is_empty()).then(|| panel("Recent jobs", job_table(jobs))))
        .live(
            "latest",
            (!latest.is_empty())
                .then(|| panel("Latest failed messages", tickable_messages(context, latest, ().into_any()))),
        )
}

fn group_advice(context: &Context, group: &FailureGroup) -> AnyView {
    match group.category.zip(group.guidance) {
        Some((category, guidance)) => advice(category, guidance),
        None if context.may(Action::Classify) && group.count > 0 => {
            post_button(format!("{}/classify", links::group(&group.id)), "Classify", "small")
        }
        None => muted("Not classified"),
    }
}

pub fn group(context: &Context, group: &FailureGroup, messages: &MessagePage) -> Page {
    let here = links::group(&group.id);
    let job = |action: &str| links::with_query("/jobs/new", &[("action", action), ("group", &group.id)]);
    let actions = match context.may(Action::StartJob) && group.count > 0 {
        true => {
            views![link_button(job("resubmit"), "Resubmit all…", "primary"), link_button(job("skip"), "Skip all…", "")]
        }
        false => vec![],
    };
    let lead = (link("/failures", "Failures"), " at ", link(links::endpoint(&group.endpoint_id), &group.endpoint_id));
    let figures = stats(vec![
        ("Failed", group.count, "bad", None),
        ("Sessions blocked", group.blocked_sessions, "", None),
        ("Waiting behind them", group.waiting, "", None),
        ("Resubmits that completed", group.resubmits_completed, "good", None),
        ("Resubmits that failed", group.resubmits_failed, "bad", None),
    ]);
    let about = facts(vec![
        ("Advice", group_advice(context, group)),
        ("First seen", moment(group.first_seen)),
        ("Last seen", moment(group.last_seen)),
        ("24 hours", sparkline(&group.trend, "the last 24 hours")),
    ]);
    let sample = messages.messages.first().and_then(|message| message.error_content.error_text.clone());
    let sample = panel("Sample error", code(sample.unwrap_or_else(|| group.sample_error.clone())));
    let none = empty("All dealt with", "No message in this group is still failed.");
    let next = messages.continuation_token.as_ref().map(|token| links::with_query(&here, &[("page", token)]));
    Page::new(format::cause(&group.pattern, 60))
        .live("summary", (heading(format::cause(&group.pattern, 200), lead, actions), figures))
        .live("about", columns(views![sample, panel("About", about)]))
        .live("messages", panel("Messages", (tickable_messages(context, &messages.messages, none), next_page(next))))
}
