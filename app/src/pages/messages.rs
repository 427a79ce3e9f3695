use leptos::prelude::*;
use weir_model::{MessagePage, Status};

use crate::components::*;
use crate::{Context, Page, format, links};

/// The filters, as they stand in the URL.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default)]
pub struct Query {
    #[serde(alias = "text")]
    pub q: String,
    /// One or more, with commas between them.
    pub status: String,
    #[serde(alias = "endpointId")]
    pub endpoint: String,
    #[serde(rename = "type", alias = "eventTypeId")]
    pub event_type: String,
    #[serde(alias = "sessionId")]
    pub session: String,
    pub from: String,
    pub to: String,
    pub page: String,
}

impl Query {
    fn filters(&self) -> Vec<(&'static str, &str)> {
        let Self { q, status, endpoint, event_type, session, from, to, .. } = self;
        vec![
            ("q", q),
            ("status", status),
            ("endpoint", endpoint),
            ("type", event_type),
            ("session", session),
            ("from", from),
            ("to", to),
        ]
    }
}

pub fn list(
    context: &Context,
    query: &Query,
    found: &MessagePage,
    endpoints: Vec<String>,
    retention_days: i64,
) -> Page {
    let mut statuses = any_or(Status::ALL, format::words);
    if query.status.contains(',') {
        statuses.push((query.status.clone(), format::words(&query.status.replace(',', ", "))));
    }
    let fields = views![
        hidden("q", &query.q),
        select("Status", "status", statuses, &query.status),
        select("Endpoint", "endpoint", any_or(endpoints, str::to_owned), &query.endpoint),
        view! { <Field label="Event type" name="type" value=query.event_type.clone()/> },
        view! { <Field label="Session" name="session" value=query.session.clone()/> },
        view! { <Field label="From (UTC)" name="from" kind="datetime-local" value=query.from.clone()/> },
        view! { <Field label="To (UTC)" name="to" kind="datetime-local" value=query.to.clone()/> },
        submit("Filter", ""),
    ];

    let mut filters = query.filters();
    filters.retain(|(_, value)| !value.is_empty());
    let describe = |(name, value): &(&str, &str)| match *name {
        "q" => format!("the words “{value}” in ids, sessions, payloads and errors"),
        _ => format!("{name} {value}"),
    };
    let kept = format!(
        "Resolved messages are kept for {}, and the others until they are resolved.",
        format::count(retention_days, "day")
    );
    let none = match filters.iter().map(describe).collect::<Vec<_>>().join(", ") {
        searched if searched.is_empty() => {
            empty("No messages yet", format!("They appear here as agents publish. {kept}"))
        }
        searched => {
            empty("No message matches", format!("Searched for {searched}. Words match whole, in any case. {kept}"))
        }
    };
    let clear = (!filters.is_empty()).then(|| link_button("/messages", "Clear filters", ""));
    let next = found
        .continuation_token
        .as_ref()
        .map(|token| links::with_query("/messages", &[&filters[..], &[("page", token)]].concat()));
    let results =
        view! { <section class="panel">{tickable_messages(context, &found.messages, none)}{next_page(next)}</section> };

    let is_search = !query.q.trim().is_empty();
    let lead = if is_search {
        format!("With “{}”, newest first. A search does not refresh itself.", query.q)
    } else {
        "Newest first.".into()
    };
    let page = Page::new("Messages")
        .fixed((heading("Messages", lead, views![clear]), view! { <form class="inline filters">{fields}</form> }));
    if is_search { page.fixed(results) } else { page.live("messages", results) }
}

/// `leaders` are the messages that the session is waiting for, one at each endpoint that has any.
pub fn session(context: &Context, id: &str, found: &MessagePage, leaders: &[weir_model::Message]) -> Page {
    let blocked = leaders.iter().filter(|leader| leader.status.is_failure()).map(|leader| {
        let behind = format!(", with {} waiting behind it.", format::count(leader.behind.unwrap_or(0), "message"));
        notice(
            "warn",
            (
                format!("Blocked at {} by a failed ", leader.endpoint_id),
                link(links::to(leader), &leader.event_type_id),
                behind,
            ),
        )
    });
    let none =
        empty("No messages", "Nothing was published in this session, or all of it has been resolved and deleted.");
    let next =
        found.continuation_token.as_ref().map(|token| links::with_query("/sessions", &[("id", id), ("page", token)]));
    Page::new(format!("Session {id}"))
        .fixed(heading(format!("Session {id}"), "Each endpoint takes these one at a time, from the bottom up.", vec![]))
        .live("blocks", blocked.collect_view())
        .live("messages", panel("Messages", (tickable_messages(context, &found.messages, none), next_page(next))))
}
