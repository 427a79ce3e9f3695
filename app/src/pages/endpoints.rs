use leptos::prelude::*;
use weir_model::{Action, Activity, EndpointHealth, Range, Subscription};

use crate::components::*;
use crate::{Context, Page, links};

pub fn list(context: &Context, endpoints: &[EndpointHealth]) -> Page {
    let connect = context.may(Action::ManageEndpoints).then(|| link_button("/admin/agents", "Connect an agent", ""));
    Page::new("Endpoints")
        .fixed(heading("Endpoints", "Each is a named consumer, with its own queue.", views![connect]))
        .live("endpoints", view! { <section class="panel">{endpoint_table(context, endpoints)}</section> })
}

pub fn show(context: &Context, health: &EndpointHealth, activity: &[Activity], range: Range) -> Page {
    let (id, here) = (&health.endpoint.id, links::endpoint(&health.endpoint.id));
    let toggle = context.may(Action::Pause).then(|| match health.endpoint.paused {
        true => post_button(format!("{here}/resume"), "Resume", "primary"),
        false => post_button(format!("{here}/pause"), "Pause", ""),
    });
    let keys = context.may(Action::ManageCredentials).then(|| link_button(links::agent(id), "Keys", ""));
    let lead = (endpoint_badge(health, context.now), " Last poll: ", ago_or(health.last_poll_at, "never"));
    let paused =
        health.endpoint.paused.then(|| notice("warn", "Paused: nothing is delivered, and publishing goes on."));
    let (activity, tabs) = (charts(activity, range), range_tabs(&here, range));
    Page::new(id)
        .live(
            "summary",
            (heading(id, lead, views![toggle, keys]), paused, count_stats(&health.counts, ("endpoint", id))),
        )
        .live("activity", view! { <Panel title="Activity" aside=tabs>{activity}</Panel> })
        .fixed(columns(views![
            panel("Subscriptions", subscriptions(context, health)),
            panel("Retries", retries(context, health))
        ]))
}

fn subscriptions(context: &Context, health: &EndpointHealth) -> AnyView {
    let (admin, may_change) = (links::agent(&health.endpoint.id), context.may(Action::ManageEndpoints));
    let row = |Subscription { event_type_id: id, .. }: &Subscription| {
        let action = links::with_query(&format!("{admin}/unsubscribe"), &[("type", id)]);
        let remove = may_change
            .then(|| confirmed_button(action, "Unsubscribe", "Its unresolved messages of this type will be skipped."));
        (format!("s-{id}"), views![link(links::event_type(id), id), remove])
    };
    let none = empty("No subscriptions", "An agent subscribes by naming an event type when it polls.");
    let add = may_change.then(|| {
        let field = view! { <Field label="Event type" name="type" value=context.posted.text("type") required=true/> };
        view! { <footer>{post_form(format!("{admin}/subscribe"), "inline", views![field, submit("Subscribe", "")])}</footer> }
    });
    (table(&["Event type", "#Actions"], health.subscriptions.iter().map(row).collect(), none), add).into_any()
}

fn retries(context: &Context, health: &EndpointHealth) -> AnyView {
    let (policy, posted) = (health.endpoint.retry_policy, &context.posted);
    if !context.may(Action::ManageEndpoints) {
        let delays = format!("{} s, doubling up to {} s", policy.backoff_seconds, policy.max_backoff_seconds);
        return facts(vec![("Attempts", policy.max_attempts.into_any()), ("Delay", delays.into_any())]);
    }
    let number = |label, name, value: i64| view! { <Field label=label name=name kind="number" value=posted.or(name, value) required=true/> };
    let fields = views![
        number("Attempts in all (1 means no retry)", "maxAttempts", policy.max_attempts),
        number("First delay, in seconds, which then doubles", "backoffSeconds", policy.backoff_seconds),
        number("Longest delay, in seconds", "maxBackoffSeconds", policy.max_backoff_seconds),
        submit("Save retries", ""),
    ];
    padded(views![post_form(format!("{}/retries", links::agent(&health.endpoint.id)), "stack", fields)])
}
