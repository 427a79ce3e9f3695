use leptos::prelude::*;
use weir_model::{Credential, EndpointHealth};

use crate::components::*;
use crate::{Context, Page, format, links};

/// `to_purge` is the count of a purge that has just been previewed.
pub fn page(context: &Context, endpoints: &[EndpointHealth], keys: &[Credential], to_purge: Option<i64>) -> Page {
    let posted = &context.posted;
    let row = |health: &EndpointHealth| {
        let id = &health.endpoint.id;
        let own = || keys.iter().filter(|key| key.endpoint_id.as_ref() == Some(id));
        let cells = views![
            link(links::agent(id), id),
            endpoint_badge(health, context.now),
            health.subscriptions.len(),
            own().count(),
            ago_or(own().filter_map(|key| key.last_used_at).max(), "never"),
        ];
        (format!("a-{id}"), cells)
    };
    let none = empty("No agents yet", "Connect the first one below.");
    let list = table(
        &["Agent", "State", "~#Subscriptions", "#Keys", "~#Key last used"],
        endpoints.iter().map(row).collect(),
        none,
    );
    let connect = views![
        view! { <Field label="Agent id" name="id" value=posted.text("id") placeholder="billing" hint="It names the endpoint too." required=true/> },
        view! {
            <Field label="Subscribe to" name="subscriptions" value=posted.text("subscriptions") placeholder="order.placed, order.paid"
                hint="Event types, which need not exist yet. Leave it empty for an agent that only publishes."/>
        },
        submit("Create agent and key", "primary"),
    ];
    Page::new("Agents")
        .fixed(heading("Agents", "An agent is a program that holds one of an endpoint's keys.", vec![]))
        .fixed(view! { <section class="panel">{list}</section> })
        .fixed(columns(views![
            panel("Connect an agent", padded(views![post_form("/admin/agents", "stack", connect)])),
            panel("Purge resolved messages", padded(purge(context, endpoints, to_purge))),
        ]))
}

fn purge(context: &Context, endpoints: &[EndpointHealth], to_purge: Option<i64>) -> Vec<AnyView> {
    let (endpoint, days) = (context.posted.text("endpoint"), context.posted.or("olderThanDays", 7));
    let ask = views![
        select(
            "Endpoint",
            "endpoint",
            any_or(endpoints.iter().map(|health| &health.endpoint.id), str::to_owned),
            endpoint
        ),
        view! { <Field label="Resolved at least this many days ago" name="olderThanDays" kind="number" value=days.clone() required=true/> },
        submit("Preview", ""),
    ];
    // A form of its own, so that what is deleted is what was previewed.
    let confirm = to_purge.map(|count| {
        let messages = format::count(count, "message");
        let button = (count > 0).then(|| submit(format!("Delete {messages}"), "danger"));
        let fields =
            views![hidden("endpoint", endpoint), hidden("olderThanDays", days), hidden("confirmed", "true"), button];
        notice(
            "warn",
            (format!("This deletes {messages} for good. Audits stay."), post_form("/admin/purge", "", fields)),
        )
    });
    views![post_form("/admin/purge", "stack", ask), confirm]
}
