use leptos::prelude::*;
use weir_model::{Credential, EndpointHealth, Issued, Names, Timestamp};

use super::agents::ConnectForm;
use super::snippets::Snippets;
use crate::components::*;
use crate::context::now;
use crate::forms::form;
use crate::links;

form! {
    pub struct KeyTermsForm {
        #[field(name = "eventTypes", label = "Only these event types")]
        pub event_types: Names,
        #[field(name = "days", label = "Expires in days")]
        pub expires_in_days: Option<i64>,
    }
}

#[component]
pub fn AgentPage<'a>(
    health: &'a EndpointHealth,
    keys: &'a [Credential],
    new_key: Option<&'a Issued>,
    base_url: &'a str,
) -> AnyView {
    let id = &health.endpoint.id;
    view! {
        <Page title=id>
            <Heading title=id>
                <a href="/admin/agents">"Agents"</a>
                <Aside slot><LinkButton href=links::endpoint(id)>"Subscriptions and retries"</LinkButton></Aside>
            </Heading>
            {new_key.map(|key| view! {
                <Notice tone=Tone::Good>"Copy the key now. It is not shown again."<Copyable text=&key.secret/></Notice>
            })}
            <Live id="checklist">
                <Panel title="Is it connected?">
                    <Aside slot>
                        <PostButton action=format!("{}/test", links::agent(id)) small=true>"Send a test event"</PostButton>
                    </Aside>
                    <Checklist health keys/>
                </Panel>
            </Live>
            <Panel title="Try it">
                <Padded><Snippets health key=new_key.map_or("YOUR_KEY", |key| &key.secret) url=base_url/></Padded>
            </Panel>
            <Panel title="Keys">
                <Aside slot>
                    <Form action="/admin/agents" layout=Layout::Plain>
                        <Hidden field=ConnectForm::id() value=id/>
                        <Button small=true>"New key"</Button>
                    </Form>
                </Aside>
                <Table rows=keys let:key>
                    <KeyRow key/>
                    <Empty slot title="No keys">"Nothing can connect as this agent."</Empty>
                </Table>
            </Panel>
        </Page>
    }
    .into_any()
}

#[component]
fn Checklist<'a>(health: &'a EndpointHealth, keys: &'a [Credential]) -> AnyView {
    let settled = health.counts.completed + health.counts.failed;
    let received = settled + health.counts.processing + health.counts.dead_lettered;
    view! {
        <ol class="checklist">
            <Step name="Authenticated" is_done=keys.iter().any(|key| key.last_used_at.is_some())/>
            <Step name="Polled" is_done=health.last_poll_at.is_some()/>
            <Step name="Received" is_done={received > 0}/>
            <Step name="Settled" is_done={settled > 0}/>
        </ol>
    }
    .into_any()
}

#[component]
fn Step(name: &'static str, is_done: bool) -> impl IntoView {
    let tone = if is_done { Tone::Good } else { Tone::Plain };
    view! { <li>{name}<Badge tone>{if is_done { "Yes" } else { "Not yet" }}</Badge></li> }
}

#[component]
fn KeyRow<'a>(key: &'a Credential) -> AnyView {
    // The endpoint names the page to come back to if the form is refused.
    let action = |name: &str| {
        let endpoint = key.endpoint_id.as_deref().unwrap_or_default();
        links::with_query(&format!("/admin/keys/{}/{name}", key.id), &[("endpointId", endpoint)])
    };
    let types = &key.event_types.0.join(", ");
    let days_left = key.expires_at.map(|at| ((at.seconds_since(now()) + Timestamp::DAY - 1) / Timestamp::DAY).max(1));
    view! {
        <Row id=format!("k{}", key.id)>
            <Cell column="Key">
                <Stacked><code>{key.id.clone()}</code><Beneath slot>"Created "<Ago at=key.created_at/></Beneath></Stacked>
            </Cell>
            <Cell column="Last used" wide_only=true><Ago at=key.last_used_at/></Cell>
            <Cell column="Expires">
                {match key.has_expired(now()) {
                    true => view! { <Badge tone=Tone::Bad>"Expired"</Badge> }.into_any(),
                    false => view! { <Ago at=key.expires_at/> }.into_any(),
                }}
            </Cell>
            <Cell column="Limits">
                <details>
                    <summary>{if types.is_empty() { "All event types" } else { types }}</summary>
                    <Form action=action("terms")>
                        <Input field=KeyTermsForm::event_types() value=types placeholder="All"/>
                        <Input field=KeyTermsForm::expires_in_days() kind=InputKind::Number placeholder="Never"
                            value=days_left.map(|days| days.to_string()).unwrap_or_default()/>
                        <Button small=true>"Save limits"</Button>
                    </Form>
                </details>
            </Cell>
            <Cell column="Actions" right=true>
                <Actions>
                    <ConfirmedButton action=action("rotate") label="Rotate">
                        "You get a new key, and this one works for 24 hours more."
                    </ConfirmedButton>
                    <ConfirmedButton action=action("revoke") label="Revoke">"It stops working at once."</ConfirmedButton>
                </Actions>
            </Cell>
        </Row>
    }
    .into_any()
}
