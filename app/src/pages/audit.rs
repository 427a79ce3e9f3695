use leptos::prelude::*;
use weir_model::{Action, AuditPage};

use crate::components::*;
use crate::forms::{PageQuery, form};
use crate::links;

form! {
    pub struct AuditQuery {
        #[field(name = "who", label = "Who")]
        pub who: Option<String>,
        #[field(name = "action", label = "Action")]
        pub action: Option<Action>,
        #[field(name = "endpoint", label = "Endpoint")]
        pub endpoint: Option<String>,
        #[field(name = "event", label = "Event id")]
        pub event: Option<String>,
    }
}

#[component]
pub fn AuditListPage<'a>(query: &'a AuditQuery, found: &'a AuditPage) -> AnyView {
    let who = query.who.as_deref().unwrap_or_default();
    let action = query.action.map_or("", Action::as_str);
    let endpoint = query.endpoint.as_deref().unwrap_or_default();
    let event = query.event.as_deref().unwrap_or_default();
    let next = found.continuation_token.as_ref().map(|token| {
        let parameters = [
            (AuditQuery::who().name, who),
            (AuditQuery::action().name, action),
            (AuditQuery::endpoint().name, endpoint),
            (AuditQuery::event().name, event),
            (PageQuery::page().name, token),
        ];
        links::with_query("/audit", &parameters)
    });
    view! {
        <Page title="Audit">
            <Heading title="Audit">"What people and assistants did, and were denied."</Heading>
            <Filters>
                <Input field=AuditQuery::who() value=who/>
                <Select field=AuditQuery::action() choices=Choice::of_variants(Action::ALL) or_any=true value=action/>
                <Input field=AuditQuery::endpoint() value=endpoint/>
                <Input field=AuditQuery::event() value=event/>
            </Filters>
            <Panel>
                <AuditTable audits=&found.audits>
                    <Empty slot title="No audit matches">
                        "Each filter must match whole: a full email, endpoint id or event id."
                    </Empty>
                </AuditTable>
                <NextPage href=next/>
            </Panel>
        </Page>
    }
    .into_any()
}
