use leptos::prelude::*;
use weir_model::{FailureGroupPage, Length};

use crate::components::*;
use crate::forms::{PageQuery, form};
use crate::{format, links};

form! {
    pub struct ResolvedQuery {
        #[field(name = "text", label = "Cause, endpoint, assignee or ticket")]
        pub text: Option<String>,
    }
}

#[component]
pub fn ResolvedPage<'a>(query: &'a ResolvedQuery, found: &'a FailureGroupPage, at: &'a PageQuery) -> AnyView {
    let text = query.text.as_deref().unwrap_or_default();
    view! {
        <Page title="Resolved failures">
            <Heading title="Resolved failures"><a href=links::href("/failures")>"Failures"</a>" that have been dealt with, and their stories."</Heading>
            <Filters><Input field=ResolvedQuery::text() value=text/></Filters>
            <Live id="groups">
                <Panel>
                    <Table rows=&found.groups let:group>
                        <Row id=format!("g{}", group.id)>
                            <Cell column="Cause">
                                <Stacked>
                                    <a class="cause" href=links::href(links::group(&group.id))>{format::shorten(&group.name(), 160)}</a>
                                    <Beneath slot>{group.endpoint_id.clone()}</Beneath>
                                </Stacked>
                            </Cell>
                            <Cell column="Assignee" wide_only=true><Muted>{group.assignee.clone()}</Muted></Cell>
                            <Cell column="Last failed" right=true wide_only=true><Ago at=group.last_seen/></Cell>
                            <Cell column="Resolved" right=true><Ago at=group.resolved_at otherwise="awaiting outcomes"/></Cell>
                        </Row>
                        <Empty slot title="None found">"A group comes here once none of its messages is failed."</Empty>
                    </Table>
                    <Pager address=links::with_query("/failures/resolved", &[(ResolvedQuery::text().name, text)]) at
                        next=&found.continuation_token rows=found.groups.len() length=Length::Unknown noun="group"/>
                </Panel>
            </Live>
        </Page>
    }
    .into_any()
}
