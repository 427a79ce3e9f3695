use leptos::prelude::*;
use weir_model::{Action, AuditPage};

use crate::components::*;
use crate::{Page, format, links};

/// The filters, as they stand in the URL.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default)]
pub struct Query {
    pub who: String,
    pub action: String,
    pub endpoint: String,
    pub event: String,
    pub page: String,
}

pub fn page(query: &Query, found: &AuditPage) -> Page {
    let Query { who, action, endpoint, event, .. } = query;
    let fields = views![
        view! { <Field label="Who" name="who" value=who.clone()/> },
        select("Action", "action", any_or(Action::ALL, format::words), action),
        view! { <Field label="Endpoint" name="endpoint" value=endpoint.clone()/> },
        view! { <Field label="Event id" name="event" value=event.clone()/> },
        submit("Filter", ""),
    ];
    let next = found.continuation_token.as_ref().map(|token| {
        links::with_query(
            "/audit",
            &[("who", who), ("action", action), ("endpoint", endpoint), ("event", event), ("page", token)],
        )
    });
    let none = empty("No audit matches", "Each filter must match whole: a full email, endpoint id or event id.");
    Page::new("Audit")
        .fixed((
            heading("Audit", "What people and assistants did, and were denied.", vec![]),
            view! { <form class="inline filters">{fields}</form> },
        ))
        .fixed(view! { <section class="panel">{audit_table(&found.audits, none)}{next_page(next)}</section> })
}
