//! Tables that more than one page shows.

use leptos::prelude::*;
use weir_model::{Action, Audit, Counts, EndpointHealth, Message, Timestamp};

use super::*;
use crate::{Context, format, links};

/// A poll lasts up to a minute, and is noted at most every ten seconds.
pub const POLL_IS_LATE_SECONDS: i64 = 90;

fn message_cells(message: &Message) -> Vec<AnyView> {
    let error = message.error_content.error_text.as_deref().map(format::error_line);
    views![
        status_badge(message.status),
        stacked(link(links::to(message), &message.event_type_id), error),
        link(links::session(&message.session_id), format::shorten(&message.session_id, 24)),
        muted(message.endpoint_id.clone()),
        ago(message.enqueued_time_utc),
    ]
}

pub fn message_table(messages: &[Message], when_empty: AnyView) -> AnyView {
    let rows = messages.iter().map(|message| (format!("m{}", message.seq), message_cells(message))).collect();
    table(&["Status", "Message", "Session", "~Endpoint", "~#Enqueued"], rows, when_empty)
}

/// With boxes to tick for a bulk job, if the viewer may start one.
pub fn tickable_messages(context: &Context, messages: &[Message], when_empty: AnyView) -> AnyView {
    if !context.may(Action::StartJob) || messages.is_empty() {
        return message_table(messages, when_empty);
    }
    let row = |message: &Message| {
        let tick = message.status.can_be_skipped().then(|| {
            let label = format!("Tick {} in {}", message.event_type_id, format::shorten(&message.session_id, 24));
            view! { <input type="checkbox" name="message" value=message.message_id.clone() aria-label=label/> }
        });
        (format!("m{}", message.seq), [tick.into_any()].into_iter().chain(message_cells(message)).collect())
    };
    let names = &["Tick", "Status", "Message", "Session", "~Endpoint", "~#Enqueued"];
    view! {
        <form action="/jobs/new" class="tickable">
            {table(names, messages.iter().map(row).collect(), when_empty)}
            <div class="ticked actions">
                <button name="action" value="resubmit" class="primary">"Resubmit ticked…"</button>
                <button name="action" value="skip">"Skip ticked…"</button>
            </div>
        </form>
    }
    .into_any()
}

/// The message list, for one of its filters and some statuses.
pub fn messages_link(filter: (&str, &str), statuses: &str) -> String {
    links::with_query("/messages", &[filter, ("status", statuses)])
}

pub fn count_stats(counts: &Counts, filter: (&str, &str)) -> AnyView {
    let link = |statuses| Some(messages_link(filter, statuses));
    let failures = if filter.1.is_empty() { Some("/failures".into()) } else { link("failed,deadLettered") };
    stats(vec![
        ("Failed", counts.failures(), "bad", failures),
        ("Deferred", counts.deferred, "", link("deferred")),
        ("Pending", counts.pending, "", link("pending")),
        ("Processing", counts.processing, "", link("processing")),
        ("Completed", counts.completed, "", link("completed")),
    ])
}

pub fn endpoint_badge(health: &EndpointHealth, now: Timestamp) -> AnyView {
    let is_polling = health.last_poll_at.is_some_and(|at| now.seconds_since(at) < POLL_IS_LATE_SECONDS);
    match health.counts {
        _ if health.endpoint.paused => badge("warn", "Paused"),
        counts if counts.failures() > 0 => badge("bad", "Failing"),
        counts if is_polling || counts.processing > 0 => badge("good", "Healthy"),
        counts if counts.pending > 0 => badge("warn", "No agent"),
        _ => badge("plain", "Idle"),
    }
}

pub fn endpoint_table(context: &Context, endpoints: &[EndpointHealth]) -> AnyView {
    let row = |health: &EndpointHealth| {
        let id = &health.endpoint.id;
        let cells = views![
            link(links::endpoint(id), id),
            endpoint_badge(health, context.now),
            tally(health.counts.failures(), "bad", messages_link(("endpoint", id), "failed,deadLettered")),
            tally(health.counts.backlog(), "", messages_link(("endpoint", id), "deferred,pending,processing")),
            ago_or(health.oldest_waiting_since, "none"),
            ago_or(health.last_poll_at, "never"),
        ];
        (format!("e-{id}"), cells)
    };
    let help = match context.may(Action::ManageEndpoints) {
        true => views![link("/admin/agents", "Connect an agent"), " to create the first one."],
        false => views!["An Owner creates one by connecting an agent."],
    };
    let names = &["Endpoint", "State", "#Failed", "#Backlog", "~#Oldest wait", "~#Last poll"];
    table(names, endpoints.iter().map(row).collect(), empty("No endpoints yet", help))
}

pub fn audit_table(audits: &[Audit], when_empty: AnyView) -> AnyView {
    let row = |audit: &Audit| {
        let action = format::words(audit.audit_type.as_str());
        let message = audit.event_id.as_ref().zip(audit.message_id.as_ref());
        let cells = views![
            moment(audit.audit_timestamp),
            stacked(
                audit.auditor_name.clone(),
                audit.client.as_ref().map(|client| format!("via {client}")).or(audit.address.clone())
            ),
            match message {
                Some((event, message)) => link(links::message(event, message), action),
                None => action.into_any(),
            },
            (audit.access_denied.then(|| (badge("bad", "Denied"), " ")), audit.comment.clone()),
            muted(audit.endpoint_id.clone()),
        ];
        (format!("a{}", audit.seq), cells)
    };
    flowing(table(&["When", "Who", "Action", "Comment", "~Endpoint"], audits.iter().map(row).collect(), when_empty))
}
