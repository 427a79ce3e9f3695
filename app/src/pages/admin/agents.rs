use leptos::prelude::*;
use weir_model::{Credential, EndpointHealth, Names, Timestamp};

use crate::components::*;
use crate::forms::form;
use crate::{format, links};

form! {
    pub struct ConnectForm {
        #[field(name = "id", label = "Agent id")]
        pub id: String,
        #[field(name = "subscriptions", label = "Subscribe to")]
        pub subscriptions: Names,
    }
}

form! {
    pub struct PurgeForm {
        #[field(name = "endpoint", label = "Endpoint")]
        pub endpoint: Option<String>,
        #[field(name = "olderThanDays", label = "Resolved at least this many days ago")]
        pub older_than_days: i64,
        /// Without it, the form only counts.
        #[field(name = "confirmed")]
        pub is_confirmed: bool,
        #[field(name = "previewedAt")]
        pub previewed_at: Option<Timestamp>,
    }
}

/// What a purge would delete.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct PurgePreview {
    pub endpoint: Option<String>,
    pub older_than_days: i64,
    pub count: i64,
    pub at: Timestamp,
}

#[component]
pub fn AgentsPage<'a>(
    endpoints: &'a [EndpointHealth],
    keys: &'a [Credential],
    to_purge: Option<&'a PurgePreview>,
) -> AnyView {
    view! {
        <Page title="Agents">
            <Heading title="Agents">
                "An agent is a program that holds one of an endpoint's keys."
                <Aside slot><LinkButton href="/admin/configuration">"Export and apply"</LinkButton></Aside>
            </Heading>
            <Live id="agents">
                <Panel>
                    <Table rows=endpoints let:health>
                        <AgentRow health keys/>
                        <Empty slot title="No agents yet">"Connect the first one below."</Empty>
                    </Table>
                </Panel>
            </Live>
            <Columns>
                <Panel title="Connect an agent"><Padded><Connect/></Padded></Panel>
                <Panel title="Purge resolved messages">
                    <Padded>
                        <Purge endpoints/>
                        {to_purge.map(|preview| view! { <ConfirmPurge preview/> })}
                    </Padded>
                </Panel>
            </Columns>
        </Page>
    }
    .into_any()
}

#[component]
fn AgentRow<'a>(health: &'a EndpointHealth, keys: &'a [Credential]) -> AnyView {
    let id = &health.endpoint.id;
    let own_keys = &Vec::from_iter(keys.iter().filter(|key| key.endpoint_id.as_ref() == Some(id)));
    view! {
        <Row id=format!("a-{id}")>
            <Cell column="Agent"><a href=links::href(links::agent(id))>{id.clone()}</a></Cell>
            <Cell column="State"><EndpointBadges health/></Cell>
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
fn Connect() -> impl IntoView {
    view! {
        <Form action="/admin/agents">
            <Input field=ConnectForm::id() placeholder="billing" hint="It names the endpoint too." required=true/>
            <Input field=ConnectForm::subscriptions() placeholder="order.placed, order.paid"
                hint="Event types, which need not exist yet, or prefixes such as order.*. Leave it empty for an agent that only publishes."/>
            <Button emphasis=Emphasis::Primary>"Create agent and key"</Button>
        </Form>
    }
}

#[component]
fn Purge<'a>(endpoints: &'a [EndpointHealth]) -> AnyView {
    let choices = Choice::of_ids(endpoints.iter().map(|health| &health.endpoint.id));
    view! {
        <Form action="/admin/purge">
            <Select field=PurgeForm::endpoint() choices or_any=true/>
            <NumberInput field=PurgeForm::older_than_days() value=7/>
            <Button>"Preview"</Button>
        </Form>
    }
    .into_any()
}

/// A form of its own, so that what is deleted is what was previewed.
#[component]
fn ConfirmPurge<'a>(preview: &'a PurgePreview) -> AnyView {
    let messages = &format::count(preview.count, "message");
    view! {
        <Notice tone=Tone::Warn>
            {format!("This deletes {messages} for good. Audits stay.")}
            {(preview.count > 0).then(|| view! {
                <Form action="/admin/purge" layout=Layout::Plain>
                    <Hidden field=PurgeForm::endpoint() value=preview.endpoint.clone().unwrap_or_default()/>
                    <Hidden field=PurgeForm::older_than_days() value=preview.older_than_days.to_string()/>
                    <Hidden field=PurgeForm::previewed_at() value=preview.at.to_string()/>
                    <Button sets=PurgeForm::is_confirmed() emphasis=Emphasis::Danger>{format!("Delete {messages}")}</Button>
                </Form>
            })}
        </Notice>
    }
    .into_any()
}
