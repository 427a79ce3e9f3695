use leptos::prelude::*;
use weir_model::{Action, JobAction, Message};

use crate::components::*;
use crate::context::may;
use crate::pages::new_job::JobChoice;
use crate::{format, links};

#[component]
pub fn MessageTable<'a>(
    messages: &'a [Message],
    /// With boxes to tick for a bulk job, if the viewer may start one.
    #[prop(optional)]
    tickable: bool,
    #[prop(optional)] empty: Option<Empty>,
) -> AnyView {
    let has_ticks = tickable && may(Action::StartJob) && !messages.is_empty();
    let table = view! { <Table rows=messages nostrip:empty let:message><MessageRow message has_ticks/></Table> };
    if !has_ticks {
        return table.into_any();
    }
    view! {
        <form action="/jobs/new" class="tickable">
            {table}
            <div class="ticked actions">
                <Button sets=JobChoice::action() to=JobAction::Resubmit.as_str() emphasis=Emphasis::Primary>
                    "Resubmit ticked…"
                </Button>
                <Button sets=JobChoice::action() to=JobAction::Skip.as_str()>"Skip ticked…"</Button>
            </div>
        </form>
    }
    .into_any()
}

#[component]
fn MessageRow<'a>(message: &'a Message, has_ticks: bool) -> AnyView {
    view! {
        <Row id=format!("m{}", message.seq)>
            {has_ticks.then(|| view! { <Cell column="Tick"><Tick message/></Cell> })}
            <Cell column="Status"><StatusBadge status=message.status/></Cell>
            <Cell column="Message">
                <Stacked>
                    <a href=links::message(message)>{message.event_type_id.clone()}</a>
                    <Beneath slot>{message.error_content.error_text.as_deref().map(format::error_line)}</Beneath>
                </Stacked>
            </Cell>
            <Cell column="Session">
                <a href=links::session(&message.session_id)>{format::shorten(&message.session_id, 24)}</a>
            </Cell>
            <Cell column="Endpoint" wide_only=true><Muted>{message.endpoint_id.clone()}</Muted></Cell>
            <Cell column="Enqueued" right=true wide_only=true><Ago at=message.enqueued_time_utc/></Cell>
        </Row>
    }
    .into_any()
}

#[component]
fn Tick<'a>(message: &'a Message) -> impl IntoView + use<> {
    message.status.can_be_skipped().then(|| {
        let label = format!("Tick {} in {}", message.event_type_id, format::shorten(&message.session_id, 24));
        view! { <input type="checkbox" name=JobChoice::messages().name value=message.message_id.clone() aria-label=label/> }
    })
}
