use std::collections::HashMap;

use leptos::prelude::*;
use weir_model::{Action, Activity, Counts, Endpoint, EndpointHealth, FailureGroupPage, Range, RetryPolicy, Timestamp};

use super::failures::FailuresQuery;
use crate::components::*;
use crate::context::may;
use crate::forms::form;
use crate::{format, links};

form! {
    pub struct SubscriptionForm {
        #[field(name = "type", alias = "eventTypeId", label = "Event type")]
        pub event_type: String,
    }
}

form! {
    pub struct RetriesForm {
        #[field(name = "maxAttempts", label = "Attempts in all")]
        pub max_attempts: i64,
        #[field(name = "backoffSeconds", label = "First delay, in seconds")]
        pub backoff_seconds: i64,
        #[field(name = "maxBackoffSeconds", label = "Longest delay, in seconds")]
        pub max_backoff_seconds: i64,
    }
}

impl RetriesForm {
    pub fn policy(&self) -> RetryPolicy {
        let Self { max_attempts, backoff_seconds, max_backoff_seconds } = *self;
        RetryPolicy { max_attempts, backoff_seconds, max_backoff_seconds }
    }
}

form! {
    pub struct PauseForm {
        #[field(name = "reason", label = "Why pause it")]
        pub reason: Option<String>,
    }
}

form! {
    /// What the page showed of the pause.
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
    counts_by_type: &'a HashMap<String, Counts>,
    groups: &'a FailureGroupPage,
    activity: &'a [Activity],
    range: Range,
) -> AnyView {
    let endpoint = &health.endpoint;
    let id = &endpoint.id;
    let here = &links::endpoint(id);
    view! {
        <Page title=id>
            <Live id="summary">
                <Heading title=id>
                    <EndpointBadges health/>" Last poll: "<Ago at=health.last_poll_at/>
                    <Aside slot>
                        {may(Action::Pause).then(|| view! { <PauseSwitch endpoint/> })}
                        {may(Action::ManageCredentials).then(|| view! { <LinkButton href=links::agent(id)>"Keys"</LinkButton> })}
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
            <Live id="activity"><ActivityPanel points=activity range page=here/></Live>
            <Columns>
                <Live id="subscriptions"><Panel title="Subscriptions"><Subscriptions health counts_by_type/></Panel></Live>
                <Live id="retries"><Panel title="Retries"><Retries endpoint/></Panel></Live>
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
                    <Seen field=PauseState::paused_at() value=endpoint.paused_at.map(|at| at.to_string()).unwrap_or_default()/>
                    <Button emphasis=Emphasis::Primary>"Resume"</Button>
                </Form>
            </div>
        }
        .into_any();
    }
    view! {
        <Form action=format!("{here}/pause") layout=Layout::InCell>
            <Seen field=PauseState::is_paused() value=""/>
            <Input field=PauseForm::reason() placeholder="Why pause it? Optional"/>
            <Button>"Pause"</Button>
        </Form>
    }
    .into_any()
}

#[component]
fn Groups<'a>(id: &'a str, groups: &'a FailureGroupPage) -> AnyView {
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
fn Subscriptions<'a>(health: &'a EndpointHealth, counts_by_type: &'a HashMap<String, Counts>) -> AnyView {
    let admin = &links::agent(&health.endpoint.id);
    let may_change = may(Action::ManageEndpoints);
    let unsubscribe = |event_type: &str| {
        links::with_query(&format!("{admin}/unsubscribe"), &[(SubscriptionForm::event_type().name, event_type)])
    };
    let warning = |event_type: &str| match counts_by_type.get(event_type).map_or(0, Counts::unresolved) {
        0 => "It has no unresolved message of this type now. Any that come first will be skipped.".into(),
        count => format!("Its {} of this type will be skipped.", format::count(count, "unresolved message")),
    };
    view! {
        <Table rows=&health.subscriptions let:subscription>
            <Row id=format!("s-{}", subscription.event_type_id)>
                <Cell column="Event type"><EventTypeLink id=&subscription.event_type_id/></Cell>
                <Cell column="Last poll" wide_only=true><Ago at=subscription.last_poll_at/></Cell>
                <Cell column="Actions" right=true>
                    {may_change.then(|| view! {
                        <ConfirmedButton action=unsubscribe(&subscription.event_type_id) label="Unsubscribe">
                            {warning(&subscription.event_type_id)}
                        </ConfirmedButton>
                    })}
                </Cell>
            </Row>
            <Empty slot title="No subscriptions">"An agent subscribes by naming an event type when it polls."</Empty>
        </Table>
        {may_change.then(|| view! {
            <footer>
                <Form action=format!("{admin}/subscribe") layout=Layout::Inline>
                    <Input field=SubscriptionForm::event_type() required=true/>
                    <Button>"Subscribe"</Button>
                </Form>
            </footer>
        })}
    }
    .into_any()
}

#[component]
fn Retries<'a>(endpoint: &'a Endpoint) -> AnyView {
    let policy = endpoint.retry_policy;
    if !may(Action::ManageEndpoints) {
        return view! {
            <Facts>
                <Fact name="Attempts">{policy.max_attempts}</Fact>
                <Fact name="Delay">{format!("{} s, doubling up to {} s", policy.backoff_seconds, policy.max_backoff_seconds)}</Fact>
            </Facts>
        }
        .into_any();
    }
    view! {
        <Padded>
            <Form action=format!("{}/retries", links::agent(&endpoint.id)) guarded=true>
                <NumberInput field=RetriesForm::max_attempts() value=policy.max_attempts hint="1 means no retry."/>
                <NumberInput field=RetriesForm::backoff_seconds() value=policy.backoff_seconds hint="It then doubles."/>
                <NumberInput field=RetriesForm::max_backoff_seconds() value=policy.max_backoff_seconds/>
                <Button>"Save retries"</Button>
            </Form>
        </Padded>
    }
    .into_any()
}
