use leptos::prelude::*;
use weir_model::{Credential, EndpointHealth, Issued, Timestamp};

use crate::components::*;
use crate::{Context, Page, links};

/// `issued` is a key that has just been made.
pub fn page(
    context: &Context,
    health: &EndpointHealth,
    keys: &[Credential],
    issued: Option<&Issued>,
    base_url: &str,
) -> Page {
    let (id, here) = (&health.endpoint.id, links::agent(&health.endpoint.id));
    let shown = issued.map(|key| notice("good", ("Copy the key now. It is not shown again.", copyable(&key.secret))));
    let test = post_button(format!("{here}/test"), "Send a test event", "small");
    let steps = checklist(health, keys);
    let none = empty("No keys", "Nothing can connect as this agent.");
    let list = table(
        &["Key", "~Last used", "Expires", "Limits", "#Actions"],
        keys.iter().map(|key| key_row(context, key)).collect(),
        none,
    );
    let add = post_form("/admin/agents", "", views![hidden("id", id), submit("New key", "small")]);
    Page::new(id)
        .fixed((
            heading(
                id,
                link("/admin/agents", "Agents"),
                views![link_button(links::endpoint(id), "Subscriptions and retries", "")],
            ),
            shown,
        ))
        .live("checklist", view! { <Panel title="Is it connected?" aside=test>{steps}</Panel> })
        .fixed(panel("Try it", snippets(health, issued.map_or("YOUR_KEY", |key| &key.secret), base_url)))
        .fixed(view! { <Panel title="Keys" aside=add>{list}</Panel> })
}

fn checklist(health: &EndpointHealth, keys: &[Credential]) -> AnyView {
    let settled = health.counts.completed + health.counts.failed;
    let steps = [
        ("Authenticated", keys.iter().any(|key| key.last_used_at.is_some())),
        ("Polled", health.last_poll_at.is_some()),
        ("Received", settled + health.counts.processing + health.counts.dead_lettered > 0),
        ("Settled", settled > 0),
    ];
    let step = |(name, done): (&'static str, bool)| view! { <li>{name}{if done { badge("good", "Yes") } else { badge("plain", "Not yet") }}</li> };
    view! { <ol class="checklist">{steps.into_iter().map(step).collect_view()}</ol> }.into_any()
}

fn snippets(health: &EndpointHealth, key: &str, url: &str) -> AnyView {
    let event_type = health.subscriptions.first().map_or("order.placed", |first| &first.event_type_id);
    let python = format!(
        "from weir_agent import Agent, Message\n\nagent = Agent({url:?}, {key:?})\n\n\n@agent.on({event_type:?})\n\
         def handle(message: Message) -> None:\n    print(message.json())  # Raise to fail it.\n\n\nagent.run()"
    );
    let rust = format!(
        "use weir_agent::{{Agent, Client, Error}};\n\n#[tokio::main]\nasync fn main() -> Result<(), Error> {{\n    \
         let client = Client::new({url:?}, {key:?})?;\n    let agent = Agent::new(client).on({event_type:?}, |message| async move {{\n        \
         println!(\"{{}}\", message.payload); // Return an error to fail it.\n        Ok(())\n    }});\n    agent.run().await\n}}"
    );
    let folded =
        |title: &'static str, text: String| view! { <details><summary>{title}</summary>{copyable(text)}</details> };
    padded(views![
        copyable(format!("curl -H 'Authorization: Bearer {key}' '{url}/api/agent/receive?waitSeconds=20'")),
        folded("A working agent in Python", python),
        folded("A working agent in Rust", rust),
    ])
}

fn key_row(context: &Context, key: &Credential) -> (String, Vec<AnyView>) {
    let action = |name: &str| format!("/admin/keys/{}/{name}", key.id);
    let types = key.event_types.0.join(", ");
    let days_left = key
        .expires_at
        .map(|at| ((at.seconds_since(context.now) + Timestamp::DAY - 1) / Timestamp::DAY).max(1).to_string());
    let summary = if types.is_empty() { "All event types".to_owned() } else { types.clone() };
    let fields = views![
        view! { <Field label="Only these event types" name="eventTypes" value=types placeholder="All"/> },
        view! { <Field label="Expires in days" name="days" kind="number" value=days_left.unwrap_or_default() placeholder="Never"/> },
        submit("Save limits", "small"),
    ];
    let cells = views![
        stacked(mono(&key.id), ("Created ", ago(key.created_at))),
        ago_or(key.last_used_at, "never"),
        if key.expires_at.is_some_and(|at| at <= context.now) {
            badge("bad", "Expired")
        } else {
            ago_or(key.expires_at, "never")
        },
        view! { <details><summary>{summary}</summary>{post_form(action("terms"), "stack", fields)}</details> },
        row_of(views![
            confirmed_button(action("rotate"), "Rotate", "You get a new key, and this one works for 24 hours more."),
            confirmed_button(action("revoke"), "Revoke", "It stops working at once."),
        ]),
    ];
    (format!("k{}", key.id), cells)
}
