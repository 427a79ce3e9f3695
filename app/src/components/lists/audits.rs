//! Contains the table of audit log entries.

use leptos::prelude::*;
use weir_model::{Audit, EndpointId, MessageRef, format, links};

use crate::components::*;
use crate::context::with_base_path;

#[component]
pub fn AuditTable<'a>(audits: &'a [Audit], empty: Empty) -> AnyView {
    view! {
        <Table rows=audits flowing=true empty let:audit>
            <Row id=format!("a{}", audit.seq)>
                <Cell column="When"><AbsoluteTime at=audit.audit_timestamp/></Cell>
                <Cell column="Who">
                    <Stacked>
                        {audit.auditor_name.clone()}
                        <Beneath slot>
                            {audit.client.as_ref().map(|client| format!("via {client}")).or(audit.address.clone())}
                        </Beneath>
                    </Stacked>
                </Cell>
                <Cell column="Action"><ActionName audit/></Cell>
                <Cell column="Session" hint=Term::Session>{audit.session_id.as_ref().map(|id| view! { <SessionLink id/> })}</Cell>
                <Cell column="Comment">
                    {audit.access_denied.then(|| view! { <Badge tone=Tone::Bad>"Denied"</Badge>" " })}
                    <span>{audit.comment.clone()}</span>
                </Cell>
                <Cell column="Endpoint" wide_only=true><Muted>{audit.endpoint_id.as_ref().map(EndpointId::to_string)}</Muted></Cell>
            </Row>
        </Table>
    }
    .into_any()
}

/// The audited action's name, linked to its message if it has one.
#[component]
fn ActionName<'a>(audit: &'a Audit) -> AnyView {
    let name = format::words(audit.audit_type.as_str());
    match audit.event_id.clone().zip(audit.message_id.clone()) {
        Some((event_id, message_id)) => {
            view! { <a href=with_base_path(links::message_at(&MessageRef { event_id, message_id }))>{name}</a> }
                .into_any()
        }
        None => name.into_any(),
    }
}
