use leptos::prelude::*;
use weir_model::{Action, Classification, HistoryKind, Message, MessageDetail, Status, Timestamp};

use super::timeline::timeline;
use crate::components::*;
use crate::{Context, Page, format, links};

/// What, besides the message itself, may be holding it up.
#[derive(Clone, Copy, Debug)]
pub struct Surroundings {
    pub paused: bool,
    /// When an agent last polled in a way that would take it.
    pub last_poll_at: Option<Timestamp>,
}

pub fn page(context: &Context, detail: &MessageDetail, surroundings: Surroundings) -> Page {
    let message = &detail.message;
    let here = links::to(message);
    let ticket = message.ticket_id.as_ref().map_or("Reported".into(), |ticket| format!("Reported: {ticket}"));
    let lead = (status_badge(message.status), " ", message.reported.then(|| badge("plain", ticket)));
    let error = message.error_content.error_text.as_ref().map(|text| {
        let title = message.error_content.error_type.clone().unwrap_or_else(|| "Error".into());
        panel(title, (code(text), classification(context, message, detail.classification.as_ref())))
    });
    let payload = formatted_json(&detail.event_content);
    let download = link_button(format!("{here}/payload"), "Download", "small");
    let original = detail
        .history
        .iter()
        .find(|entry| entry.kind == HistoryKind::Edited)
        .and_then(|edit| edit.previous_content.as_ref());

    Page::new(format!("{} in {}", message.event_type_id, message.session_id))
        .live("state", (heading(&message.event_type_id, lead, vec![]), explanation(context.now, detail, surroundings)))
        .live("error", error)
        .live("actions", context.may(Action::Resubmit).then(|| actions(context, message)))
        .live("story", columns(views![panel("Timeline", timeline(detail)), panel("About", about(detail))]))
        .fixed(view! { <Panel title="Payload" aside=download>{payload}</Panel> })
        .fixed(original.map(|original| panel("Changed from the original", difference(original, &detail.event_content))))
}

/// Says why the message is where it is.
fn explanation(now: Timestamp, detail: &MessageDetail, Surroundings { paused, last_poll_at }: Surroundings) -> AnyView {
    let message = &detail.message;
    let endpoint = || link(links::endpoint(&message.endpoint_id), &message.endpoint_id);
    let blocking = match message.behind {
        Some(behind @ 1..) => {
            format!("It blocks its session, with {} waiting behind it.", format::count(behind, "message"))
        }
        _ => "It blocks its session until it is resubmitted or skipped.".into(),
    };
    let is_polled = last_poll_at.is_some_and(|at| now.seconds_since(at) < POLL_IS_LATE_SECONDS);
    let (tone, parts) = match (message.status, message.due_at, &detail.blocked_by) {
        (Status::Unrouted, ..) => {
            ("warn", views!["No endpoint subscribes to this event type. The first subscriber will get it."])
        }
        (Status::Deferred, _, Some(leader)) => {
            let error =
                leader.error_content.error_text.as_deref().map(|text| format!(": {}", format::error_line(text)));
            let state = format!(", which is {}", format::words(leader.status.as_str()).to_lowercase());
            (
                "warn",
                views![
                    "Waiting behind ",
                    link(links::to(leader), &leader.event_type_id),
                    state,
                    error.unwrap_or(".".into())
                ],
            )
        }
        (Status::Deferred, ..) => ("info", views!["Waiting behind an earlier message of its session."]),
        (Status::Pending, ..) if paused => ("warn", views!["Ready, but ", endpoint(), " is paused."]),
        (Status::Pending, Some(due), _) => ("info", views!["Waiting out a retry delay, until ", moment(due), "."]),
        (Status::Pending, ..) if is_polled => ("info", views!["Ready. ", endpoint(), " will take it in its turn."]),
        (Status::Pending, ..) => (
            "warn",
            views![
                "Ready, but no agent of ",
                endpoint(),
                " is polling for this type. Last poll: ",
                ago_or(last_poll_at, "never"),
                "."
            ],
        ),
        (Status::Processing, due, _) => ("info", views!["Leased to ", endpoint(), " until ", due.map(moment), "."]),
        (Status::Failed, ..) => ("warn", views![endpoint(), " failed it, with no retry left. ", blocking]),
        (Status::DeadLettered, ..) => ("warn", views!["Five leases in a row ran out at ", endpoint(), ". ", blocking]),
        (Status::Completed, ..) => ("good", views!["Completed by ", endpoint(), " ", ago(message.updated_at), "."]),
        (Status::Skipped, ..) => ("info", views!["Skipped ", ago(message.updated_at), ". It will not be delivered."]),
    };
    notice(tone, parts)
}

fn classification(context: &Context, message: &Message, found: Option<&Classification>) -> AnyView {
    let button = context.may(Action::Classify).then(|| {
        let text = if found.is_some() { "Classify again" } else { "Classify" };
        post_form(
            format!("{}/classify", links::to(message)),
            "",
            views![found.map(|_| hidden("force", "true")), submit(text, "small")],
        )
    });
    let verdict = found.map(|found| {
        let source = format!(
            "{:.0}% sure · {} · revision {}",
            found.category_confidence * 100.0,
            found.provider,
            found.revision
        );
        (advice(found.category, found.guidance), stacked(found.evidence.replace('\n', " "), source))
    });
    let group =
        message.failure_group_id.as_ref().map(|id| link_button(links::group(id), "Others with this cause", "small"));
    view! { <footer>{verdict}{row_of(views![button, group])}</footer> }.into_any()
}

/// Always the same fields, so that a live update never takes away what is being typed.
fn actions(context: &Context, message: &Message) -> AnyView {
    let (here, status, posted) = (links::to(message), message.status, &context.posted);
    let recover = views![
        view! { <Field label="Reason" name="reason" value=posted.text("reason") placeholder="Optional, for the audit"/> },
        view! { <button class="primary" disabled=!status.is_failure()>"Resubmit"</button> },
        view! { <button formaction=format!("{here}/skip") disabled=!status.can_be_skipped()>"Skip"</button> },
        status.is_failure().then(|| link_button(format!("{here}/edit"), "Edit…", "")),
    ];
    let ticket = posted.or("ticketId", message.ticket_id.as_deref().unwrap_or_default());
    let report = views![
        view! { <Field label="Ticket" name="ticketId" value=ticket placeholder="Optional"/> },
        submit("Report", ""),
        message.reported.then(|| view! { <button name="withdraw" value="true">"Withdraw"</button> }),
    ];
    let forms = (
        post_form(format!("{here}/resubmit"), "inline", recover),
        post_form(format!("{here}/report"), "inline", report),
    );
    view! { <div class="panel toolbar">{forms}</div> }.into_any()
}

fn about(detail: &MessageDetail) -> AnyView {
    let message = &detail.message;
    let endpoint = if message.endpoint_id.is_empty() {
        muted("None")
    } else {
        link(links::endpoint(&message.endpoint_id), &message.endpoint_id)
    };
    facts(vec![
        ("Session", link(links::session(&message.session_id), &message.session_id)),
        ("Endpoint", endpoint),
        ("Event type", link(links::event_type(&message.event_type_id), &message.event_type_id)),
        ("Attempts", message.attempt.into_any()),
        ("Event id", link(links::with_query("/messages", &[("q", &message.event_id)]), &message.event_id)),
        ("Message id", mono(&message.message_id)),
    ])
}
