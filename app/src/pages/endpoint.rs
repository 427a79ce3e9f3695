use leptos::prelude::*;
use weir_model::{Action, Activity, Endpoint, EndpointHealth, Range};

use crate::components::*;
use crate::context::may;
use crate::forms::form;
use crate::links;

form! {
    pub struct SubscriptionForm {
        #[field(name = "type", label = "Event type")]
        pub event_type: String,
    }
}

form! {
    pub struct RetriesForm {
        #[field(name = "maxAttempts", label = "Attempts in all (1 means no retry)")]
        pub max_attempts: i64,
        #[field(name = "backoffSeconds", label = "First delay, in seconds, which then doubles")]
        pub backoff_seconds: i64,
        #[field(name = "maxBackoffSeconds", label = "Longest delay, in seconds")]
        pub max_backoff_seconds: i64,
    }
}

#[component]
pub fn EndpointPage<'a>(health: &'a EndpointHealth, activity: &'a [Activity], range: Range) -> AnyView {
    let endpoint = &health.endpoint;
    let id = &endpoint.id;
    let here = &links::endpoint(id);
    view! {
        <Page title=id>
            <Live id="summary">
                <Heading title=id>
                    <EndpointBadge health/>" Last poll: "<Ago at=health.last_poll_at/>
                    <Aside slot>
                        {may(Action::Pause).then(|| view! { <PauseSwitch endpoint/> })}
                        {may(Action::ManageCredentials).then(|| view! { <LinkButton href=links::agent(id)>"Keys"</LinkButton> })}
                    </Aside>
                </Heading>
                {endpoint.paused.then(|| view! {
                    <Notice tone=Tone::Warn>"Paused: nothing is delivered, and publishing goes on."</Notice>
                })}
                <CountStats counts=health.counts scope=Scope::Endpoint(id)/>
            </Live>
            <Live id="activity"><ActivityPanel points=activity range page=here/></Live>
            <Columns>
                <Panel title="Subscriptions"><Subscriptions health/></Panel>
                <Panel title="Retries"><Retries endpoint/></Panel>
            </Columns>
        </Page>
    }
    .into_any()
}

#[component]
fn PauseSwitch<'a>(endpoint: &'a Endpoint) -> AnyView {
    let here = links::endpoint(&endpoint.id);
    match endpoint.paused {
        true => view! { <PostButton action=format!("{here}/resume") emphasis=Emphasis::Primary>"Resume"</PostButton> }
            .into_any(),
        false => view! { <PostButton action=format!("{here}/pause")>"Pause"</PostButton> }.into_any(),
    }
}

#[component]
fn Subscriptions<'a>(health: &'a EndpointHealth) -> AnyView {
    let admin = &links::agent(&health.endpoint.id);
    let may_change = may(Action::ManageEndpoints);
    let unsubscribe = |event_type: &str| {
        links::with_query(&format!("{admin}/unsubscribe"), &[(SubscriptionForm::event_type().name, event_type)])
    };
    view! {
        <Table rows=&health.subscriptions let:subscription>
            <Row id=format!("s-{}", subscription.event_type_id)>
                <Cell column="Event type"><EventTypeLink id=&subscription.event_type_id/></Cell>
                <Cell column="Actions" right=true>
                    {may_change.then(|| view! {
                        <ConfirmedButton action=unsubscribe(&subscription.event_type_id) label="Unsubscribe">
                            "Its unresolved messages of this type will be skipped."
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
            <Form action=format!("{}/retries", links::agent(&endpoint.id))>
                <NumberInput field=RetriesForm::max_attempts() value=policy.max_attempts/>
                <NumberInput field=RetriesForm::backoff_seconds() value=policy.backoff_seconds/>
                <NumberInput field=RetriesForm::max_backoff_seconds() value=policy.max_backoff_seconds/>
                <Button>"Save retries"</Button>
            </Form>
        </Padded>
    }
    .into_any()
}
