//! Contains the admin page that lists the agents and creates new ones.

use leptos::prelude::*;
use weir_model::{Credential, EndpointHealth, EndpointId, Names, links};

use crate::components::*;
use crate::context::with_base_path;
use crate::forms::form;

form! {
    pub struct ConnectForm {
        #[field(name = "id", label = "Agent id")]
        pub id: EndpointId,
        #[field(name = "subscriptions", label = "Subscribe to")]
        pub subscriptions: Names,
    }
}

#[component]
pub fn AgentsPage<'a>(endpoints: &'a [EndpointHealth], keys: &'a [Credential]) -> AnyView {
    view! {
        <Page title="Agents">
            <Heading title="Agents">
                "An agent is your program. It connects with a key, and publishes events or processes the messages in its endpoint, which is its queue."
            </Heading>
            <Live id="agents">
                <Panel>
                    <Table rows=endpoints let:health>
                        <AgentRow health keys/>
                        <Empty slot title="No agents yet">"Connect the first one below."</Empty>
                    </Table>
                </Panel>
            </Live>
            <Panel title="Connect an agent"><Padded><ConnectAgent/></Padded></Panel>
        </Page>
    }
    .into_any()
}

#[component]
fn AgentRow<'a>(health: &'a EndpointHealth, keys: &'a [Credential]) -> AnyView {
    let id = &health.endpoint.id;
    let own_keys = &keys.iter().filter(|key| key.endpoint_id.as_ref() == Some(id)).collect::<Vec<_>>();
    view! {
        <Row id=format!("a-{id}")>
            <Cell column="Agent"><a href=with_base_path(links::agent(id))>{id.to_string()}</a></Cell>
            <Cell column="State" hint=Term::State><EndpointBadges health/></Cell>
            <Cell column="Subscriptions" right=true wide_only=true>{health.subscriptions.len()}</Cell>
            <Cell column="Keys" right=true>{own_keys.len()}</Cell>
            <Cell column="Key last used" right=true wide_only=true>
                <Ago at=own_keys.iter().filter_map(|key| key.last_used_at).max()/>
            </Cell>
        </Row>
    }
    .into_any()
}

#[component]
fn ConnectAgent() -> impl IntoView {
    view! {
        <Form action="/admin/agents">
            <Input field=ConnectForm::id() placeholder="billing" hint="Weir creates an endpoint with the same id." required=true/>
            <Input field=ConnectForm::subscriptions() placeholder="order.placed, order.paid"
                hint="Event types, which need not exist yet, or prefixes such as order.*. Leave it empty for an agent that only publishes."/>
            <Button emphasis=Emphasis::Primary>"Create agent and key"</Button>
        </Form>
    }
}
