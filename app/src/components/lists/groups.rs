use leptos::prelude::*;
use weir_model::FailureGroup;

use crate::components::*;
use crate::{format, links};

#[component]
pub fn GroupTable<'a>(groups: &'a [FailureGroup]) -> AnyView {
    view! {
        <Table rows=groups let:group>
            <Row id=format!("g{}", group.id)>
                <Cell column="Cause">
                    <Stacked>
                        <a class="cause" href=links::group(&group.id)>{format::shorten(&group.name(), 160)}</a>
                        <Beneath slot>{format!("{} · {}", group.endpoint_id, format::shorten(&group.sample_error, 140))}</Beneath>
                    </Stacked>
                </Cell>
                <Cell column="Advice" wide_only=true><GroupAdvice group/></Cell>
                <Cell column="24 hours" wide_only=true><Sparkline values=group.trend.clone() span="the last 24 hours"/></Cell>
                <Cell column="Failed" right=true><b>{format::number(group.count)}</b></Cell>
                <Cell column="Waiting" right=true><span class:muted=group.waiting == 0>{format::number(group.waiting)}</span></Cell>
                <Cell column="Last seen" right=true wide_only=true><Ago at=group.last_seen/></Cell>
            </Row>
            <Empty slot title="Nothing has failed">
                "When an agent fails a message, it appears here with others of the same cause."
            </Empty>
        </Table>
    }
    .into_any()
}

#[component]
pub fn GroupAdvice<'a>(group: &'a FailureGroup) -> AnyView {
    match group.category.zip(group.guidance) {
        Some((category, guidance)) => view! { <Advice category guidance/> }.into_any(),
        None => view! { <Muted>"Not classified"</Muted> }.into_any(),
    }
}
