use leptos::prelude::*;
use weir_model::MessageDetail;

use crate::components::*;
use crate::{Context, Page, json, links};

/// Leaves room under the payload limit, since the indented text is what gets sent.
const MAX_INDENTED: usize = 512 * 1024;

/// `is_valid` says that the posted text has just passed the schema.
pub fn page(context: &Context, detail: &MessageDetail, message_id: &str, is_valid: bool) -> Page {
    let (message, posted) = (&detail.message, &context.posted);
    // The id that the editor was opened with, so that an edit never lands on a later attempt unseen.
    let here = links::message(&message.event_id, message_id);
    let current = json::indent(&detail.event_content, MAX_INDENTED).unwrap_or_else(|_| detail.event_content.clone());
    let lead = (
        format!("The edit applies at {} alone, and must fit ", message.endpoint_id),
        link(links::event_type(&message.event_type_id), "the schema"),
        ". History keeps the original.",
    );
    let fields = views![
        textarea("Payload", "eventContent", &posted.or("eventContent", current)),
        view! { <Field label="Reason" name="reason" value=posted.text("reason") placeholder="Optional, for the audit"/> },
        row_of(views![
            view! { <button name="review" value="true">"Check and show the difference"</button> },
            submit("Resubmit with changes", "primary"),
            link_button(&here, "Cancel", ""),
        ]),
    ];
    let changes = posted
        .has("eventContent")
        .then(|| panel("Difference", difference(&detail.event_content, posted.text("eventContent"))));
    Page::new("Edit and resubmit")
        .fixed(heading(format!("Edit {}", message.event_type_id), lead, vec![]))
        .fixed((
            is_valid.then(|| notice("good", "The edit fits the schema. Nothing has been resubmitted yet.")),
            changes,
        ))
        .fixed(post_form(format!("{here}/edit"), "stack full", fields))
}
