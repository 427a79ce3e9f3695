//! Contains the page for one endpoint (a named consumer with its own queue): its health, failures, subscriptions
//! and settings.

mod breaker;
mod policies;

use std::collections::HashMap;

use leptos::prelude::*;
use weir_model::{
    Action, Activity, Counts, Endpoint, EndpointHealth, EndpointId, EventTypeId, FailureGroupPage, Range, Timestamp,
    as_prefix, format, links, pattern_covers,
};

use super::failures::FailuresQuery;
use crate::components::*;
use crate::context::{may, may_at, with_base_path};
use crate::forms::form;
use breaker::{BreakerButtons, BreakerFacts, BreakerSettings};
use policies::{Limits, Retries};

pub use breaker::{BreakerForm, BreakerOffer, SeenBreaker};
pub use policies::{LimitsForm, RetriesForm};

form! {
    pub struct SubscriptionForm {
        #[field(name = "type", alias = "eventTypeId", label = "Event type")]
        pub event_type: String,
    }
}

form! {
    pub struct PauseForm {
        #[field(name = "reason", label = "Why pause it")]
        pub reason: Option<String>,
    }
}

form! {
    /// The pause state that the page showed, so that the handler can detect a concurrent change.
    pub struct PauseState {
        #[field(name = "paused")]
        pub is_paused: bool,
        #[field(name = "pausedAt")]
        pub paused_at: Option<Timestamp>,
    }
}

#[component]
pub fn EndpointPage<'a>(
    health: &'a EndpointHealth,
    counts_by_type: &'a HashMap<EventTypeId, Counts>,
    groups: &'a FailureGroupPage,
    activity: &'a [Activity],
    range: Range,
) -> AnyView {
    let endpoint = &health.endpoint;
    let id = &endpoint.id;
    let here = &links::endpoint(id);
    view! {
        <Page title=id.as_str()>
            <Live id="summary">
                <Heading title=id.as_str()>
                    <EndpointBadges health/><Hint term=Term::State/>
                    {match &endpoint.bridge {
                        Some(bridge) => format!(" It holds a queue's dead-lettered messages, imported by the bridge {bridge}.").into_any(),
                        None => view! { " Last poll: "<Ago at=health.last_poll_at/> }.into_any(),
                    }}
                    <Aside slot>
                        <BreakerButtons health/>
                        {may_at(Action::Pause, id).then(|| view! { <PauseSwitch endpoint/> })}
                        {(may(Action::ManageCredentials) && endpoint.bridge.is_none()).then(|| view! { <LinkButton href=links::agent(id)>"Keys"</LinkButton> })}
                    </Aside>
                </Heading>
                {(!health.conditions.is_empty()).then(|| view! {
                    <Panel>
                        <Conditions>
                            {health.conditions.iter().map(|condition| view! { <ConditionItem condition/> }).collect_view()}
                        </Conditions>
                    </Panel>
                })}
                <CountStats counts=health.counts scope=Scope::Endpoint(id)/>
            </Live>
            <Live id="groups">{(!groups.groups.is_empty()).then(|| view! { <Groups id groups/> })}</Live>
            <Live id="activity"><ActivityPanel points=activity range page=here is_bridged=endpoint.bridge.is_some()/></Live>
            <Columns>
                {endpoint.bridge.is_none().then(|| view! {
                    <Stack>
                        <Live id="subscriptions"><Panel title="Subscriptions"><Subscriptions health counts_by_type/></Panel></Live>
                        <Live id="retries"><Panel title="Retries"><Retries endpoint/></Panel></Live>
                        <Panel title="Breaker">
                            <Live id="breaker"><BreakerFacts health/></Live>
                            <Live id="breaker-settings"><BreakerSettings id policy=endpoint.breaker/></Live>
                        </Panel>
                    </Stack>
                })}
                <Stack>
                    <Live id="limits"><Panel title="Limits"><Limits endpoint/></Panel></Live>
                    <Live id="retire">
                        <RetirePanel action=format!("{}/retire", links::agent(id)) counts=health.counts>
                            "Its keys and subscriptions end at once. Its messages stay readable."
                        </RetirePanel>
                    </Live>
                </Stack>
            </Columns>
        </Page>
    }
    .into_any()
}

#[component]
fn PauseSwitch<'a>(endpoint: &'a Endpoint) -> AnyView {
    let here = links::endpoint(&endpoint.id);
    if endpoint.paused {
        return view! {
            <div>
                <Form action=format!("{here}/resume") layout=Layout::Plain>
                    <ExpectedValue field=PauseState::paused_at() value=endpoint.paused_at.map(|at| at.to_string()).unwrap_or_default()/>
                    <Button emphasis=Emphasis::Primary>"Resume"</Button>
                </Form>
            </div>
        }
        .into_any();
    }
    view! {
        <Form action=format!("{here}/pause") layout=Layout::InCell>
            <ExpectedValue field=PauseState::is_paused() value=""/>
            <Input field=PauseForm::reason() placeholder="Why pause it? Optional"/>
            <Button>"Pause"</Button>
        </Form>
    }
    .into_any()
}

#[component]
fn Groups<'a>(id: &'a EndpointId, groups: &'a FailureGroupPage) -> AnyView {
    let all = groups.continuation_token.as_ref().map(|_| FailuresQuery::address(Some(id)));
    view! {
        <Panel title="Failure groups">
            <Aside slot>{all.map(|href| view! { <LinkButton href small=true>"All of them"</LinkButton> })}</Aside>
            <GroupTable groups=&groups.groups/>
        </Panel>
    }
    .into_any()
}

#[component]
fn Subscriptions<'a>(health: &'a EndpointHealth, counts_by_type: &'a HashMap<EventTypeId, Counts>) -> AnyView {
    let admin = &links::agent(&health.endpoint.id);
    let may_change = may(Action::ManageEndpoints);
    let unsubscribe = |event_type: &str| {
        links::with_query(&format!("{admin}/unsubscribe"), &[(SubscriptionForm::event_type().name, event_type)])
    };
    let own = &health.subscriptions.iter().filter(|it| !it.is_implied).collect::<Vec<_>>();
    let is_only_subscription = |pattern: &str, event_type: &EventTypeId| {
        own.iter().all(|other| pattern_covers(&other.event_type_id, event_type) == (other.event_type_id == *pattern))
    };
    let to_skip = |pattern: &str| -> i64 {
        counts_by_type
            .iter()
            .filter(|(event_type, _)| is_only_subscription(pattern, event_type))
            .map(|(_, counts)| counts.unresolved())
            .sum()
    };
    let coverage = |pattern: &str| {
        let covered = health
            .subscriptions
            .iter()
            .filter(|it| it.event_type_id != *pattern && pattern_covers(pattern, &it.event_type_id));
        as_prefix(pattern)
            .map(|_| view! { " "<Muted>{format!("covers {}", format::count(covered.count() as i64, "type"))}</Muted> })
    };
    view! {
        <Table rows=own let:subscription>
            <Row id=format!("s-{}", subscription.event_type_id)>
                <Cell column="Event type"><EventTypeLink id=&subscription.event_type_id/>{coverage(&subscription.event_type_id)}</Cell>
                <Cell column="Last poll" wide_only=true><Ago at=subscription.last_poll_at/></Cell>
                <Cell column="Actions" right=true>
                    {may_change.then(|| view! {
                        <SkipBacklog action=unsubscribe(&subscription.event_type_id) label="Unsubscribe" which=" of this type" small=true
                            count=to_skip(&subscription.event_type_id)/>
                    })}
                </Cell>
            </Row>
            <Empty slot title="No subscriptions">"An agent subscribes by naming an event type when it polls."</Empty>
        </Table>
        {may_change.then(|| view! {
            <footer>
                <Form action=format!("{admin}/subscribe") layout=Layout::Inline>
                    <Input field=SubscriptionForm::event_type() placeholder="order.placed or order.*" required=true/>
                    <Button>"Subscribe"</Button>
                </Form>
            </footer>
        })}
    }
    .into_any()
}

#[component]
pub fn RetiredEndpointPage<'a>(id: &'a EndpointId, at: Timestamp) -> AnyView {
    view! {
        <Page title=id.as_str()>
            <Heading title=id.as_str()><Badge tone=Tone::Plain>"Retired"</Badge></Heading>
            <Notice tone=Tone::Info>
                "It was retired "<Ago at/>", and its keys with it. "<a href=with_base_path(Scope::Endpoint(id).list(&[]))>"Its messages"</a>
                " can still be read. Connecting an agent under this id brings it back."
            </Notice>
        </Page>
    }
    .into_any()
}
