//! Contains the table of endpoints, with their health and message counts.

use leptos::prelude::*;
use weir_model::{Action, EndpointHealth, Role, Status};

use crate::components::*;
use crate::context::{may, viewer_passes, with_base_path};

#[component]
pub fn EndpointTable<'a>(endpoints: &'a [EndpointHealth]) -> AnyView {
    view! {
        <Table rows=endpoints let:health>
            <EndpointRow health/>
            <Empty slot title="No endpoints yet">
                {match may(Action::ManageEndpoints) {
                    true => view! { <a href=with_base_path("/admin/agents")>"Connect an agent"</a>" to create the first one." }.into_any(),
                    false if viewer_passes(|permissions| permissions.role == Role::Member) => "An Owner gives you some by adding you to a team.".into_any(),
                    false => "An Owner creates one by connecting an agent.".into_any(),
                }}
            </Empty>
        </Table>
    }
    .into_any()
}

#[component]
fn EndpointRow<'a>(health: &'a EndpointHealth) -> AnyView {
    let id = &health.endpoint.id;
    let scope = Scope::Endpoint(id);
    view! {
        <Row id=format!("e-{id}")>
            <Cell column="Endpoint" hint=Term::Endpoint><EndpointLink id/></Cell>
            <Cell column="State" hint=Term::State><EndpointBadges health/></Cell>
            <Cell column="Failed" right=true>
                <CountLink value=health.counts.failures() tone=Tone::Bad href=scope.list(Status::FAILURES)/>
            </Cell>
            <Cell column="Retrying" right=true wide_only=true>
                <CountLink value=health.counts.retrying tone=Tone::Warn href=scope.retrying()/>
            </Cell>
            <Cell column="Backlog" hint=Term::Backlog right=true>
                <CountLink value=health.counts.backlog() href=scope.list(Status::BACKLOG)/>
            </Cell>
            <Cell column="Oldest wait" right=true wide_only=true>
                <Ago at=health.oldest_waiting_since otherwise="none"/>
            </Cell>
            <Cell column="Last poll" hint=Term::Poll right=true wide_only=true><Ago at=health.last_poll_at/></Cell>
        </Row>
    }
    .into_any()
}
