use leptos::prelude::*;
use weir_model::{EventType, EventTypeSummary};

use crate::components::*;
use crate::{Page, format, links};

fn subscribers(summary: &EventTypeSummary) -> AnyView {
    if summary.subscribers.is_empty() {
        return badge("warn", "No subscriber");
    }
    row_of(summary.subscribers.iter().map(|id| link(links::endpoint(id), id)).collect())
}

pub fn list(types: &[EventTypeSummary]) -> Page {
    let row = |summary: &EventTypeSummary| {
        let (id, counts) = (&summary.id, summary.counts);
        let cells = views![
            stacked(
                link(links::event_type(id), id),
                summary.description.as_deref().map(|text| format::shorten(text, 140))
            ),
            subscribers(summary),
            tally(counts.failures(), "bad", messages_link(("type", id), "failed,deadLettered")),
            tally(
                counts.backlog() + counts.unrouted,
                "",
                messages_link(("type", id), "unrouted,deferred,pending,processing")
            ),
            tally(counts.completed, "", messages_link(("type", id), "completed")),
        ];
        (format!("t-{id}"), cells)
    };
    let none = empty("No event types yet", ("An agent defines one with ", mono("POST /api/agent/event-types"), "."));
    let names = &["Event type", "Subscribers", "#Failed", "~#Backlog", "~#Completed"];
    Page::new("Event types")
        .fixed(heading(
            "Event types",
            "Every payload is checked against its type's schema when it is published.",
            vec![],
        ))
        .live("types", view! { <section class="panel">{table(names, types.iter().map(row).collect(), none)}</section> })
}

pub fn show(event_type: &EventType, summary: &EventTypeSummary) -> Page {
    let id = &event_type.event_type_id;
    let about = facts(vec![
        ("Name", event_type.name.clone().map_or_else(|| muted("None"), IntoAny::into_any)),
        ("Session key", event_type.session_key_path.as_ref().map_or_else(|| muted("Given by the publisher"), mono)),
        ("Subscribers", subscribers(summary)),
    ]);
    Page::new(id)
        .fixed(heading(id, event_type.description.clone(), vec![]))
        .live("counts", count_stats(&summary.counts, ("type", id)))
        .fixed(columns(views![panel("Schema", formatted_json(&event_type.json_schema)), panel("About", about)]))
}
