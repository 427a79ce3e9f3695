use leptos::prelude::*;
use weir_model::{FailureGroupPage, Job, Message};

use crate::components::*;
use crate::forms::PageQuery;
use crate::links;

#[component]
pub fn FailuresPage<'a>(groups: &'a FailureGroupPage, jobs: &'a [Job], latest: &'a [Message]) -> AnyView {
    let next = groups.continuation_token.as_ref();
    let next = next.map(|token| links::with_query("/failures", &[(PageQuery::page().name, token)]));
    view! {
        <Page title="Failures">
            <Heading title="Failures">"Grouped by endpoint and cause. Those that hold up the most messages come first."</Heading>
            <Live id="groups">
                <Panel title="Groups"><GroupTable groups=&groups.groups/><NextPage href=next/></Panel>
            </Live>
            <Live id="jobs">
                {(!jobs.is_empty()).then(|| view! { <Panel title="Recent jobs"><JobTable jobs/></Panel> })}
            </Live>
            <Live id="latest">
                {(!latest.is_empty()).then(|| view! {
                    <Panel title="Latest failed messages"><MessageTable messages=latest tickable=true/></Panel>
                })}
            </Live>
        </Page>
    }
    .into_any()
}
