//! Contains the table of messages, with optional checkboxes that select messages for a bulk job.

use leptos::prelude::*;
use weir_model::{Action, JobAction, Match, Message, format, links};

use crate::components::*;
use crate::context::{may_at, with_base_path};
use crate::forms::JobChoice;

#[component]
pub fn MessageTable<'a>(
    messages: &'a [Message],
    /// Adds checkboxes for a bulk job, if the viewer may start one.
    #[prop(optional)]
    tickable: bool,
    /// Shows when each message failed, instead of when it arrived.
    #[prop(optional)]
    by_failure: bool,
    #[prop(optional)] empty: Option<Empty>,
    #[prop(optional)] body_id: Option<&'static str>,
) -> AnyView {
    let has_ticks = tickable && messages.iter().any(|message| may_at(Action::StartJob, &message.endpoint_id));
    let table = view! { <Table rows=messages nostrip:empty nostrip:body_id let:message><MessageRow message has_ticks by_failure/></Table> };
    if !has_ticks {
        return table.into_any();
    }
    view! {
        // Autocomplete is off, or the browser would restore ticks by position, onto other messages. `static/ticks.js`
        // restores them by id.
        <form action=with_base_path("/jobs/new") class="tickable" autocomplete="off">
            <label class="check tick-all" hidden><input type="checkbox" autocomplete="off"/>"Tick all on this page"</label>
            {table}
            <div class="ticked actions">
                <Button sets=JobChoice::action() to=JobAction::Resubmit.as_str() emphasis=Emphasis::Primary>
                    "Resubmit ticked…"
                </Button>
                <Button sets=JobChoice::action() to=JobAction::Skip.as_str()>"Skip ticked…"</Button>
                <span class="muted" role="status"></span>
                <button type="button" class="quiet" data-untick="" hidden>"Untick all"</button>
            </div>
        </form>
    }
    .into_any()
}

#[component]
fn MessageRow<'a>(message: &'a Message, has_ticks: bool, by_failure: bool) -> AnyView {
    let at = if by_failure { message.updated_at } else { message.enqueued_time_utc };
    view! {
        <Row id=format!("m{}", message.seq)>
            {has_ticks.then(|| view! { <Cell column="Tick"><Tick message/></Cell> })}
            <Cell column="Status" wide_only=true><StatusBadge message/></Cell>
            <Cell column="Message" hint=Term::Message>
                <Stacked>
                    <a href=with_base_path(links::message(message))>{message.event_type_id.to_string()}{message.replay_job_id.as_ref().map(|_| " (replay)")}</a>
                    <Beneath slot>{error_line(message).filter(|_| message.matches.iter().all(|it| it.field != "error"))}</Beneath>
                </Stacked>
                {message.matches.iter().map(|found| view! { <Excerpt found/> }).collect_view()}
            </Cell>
            <Cell column="Session" hint=Term::Session>
                <SessionLink id=&message.session_id/>
                <span class="narrow-only"><StatusBadge message/></span>
                <small class="narrow-only">{message.endpoint_id.to_string()}</small>
                <small class="narrow-only"><Ago at/></small>
            </Cell>
            <Cell column="Endpoint" wide_only=true><Muted>{message.endpoint_id.to_string()}</Muted></Cell>
            <Cell column=if by_failure { "Failed" } else { "Arrived" } right=true wide_only=true>
                <Ago at/>
            </Cell>
        </Row>
    }
    .into_any()
}

#[component]
fn Excerpt<'a>(found: &'a Match) -> impl IntoView + use<> {
    let Match { field, before, text, after } = found.clone();
    view! { <small class="excerpt"><code>{field}</code>" "{before}<mark>{text}</mark>{after}</small> }
}

/// Returns one line of the error's text, or its type if the text is blank.
fn error_line(message: &Message) -> Option<String> {
    let line = format::error_line(message.error_content.error_text.as_deref()?);
    if line.is_empty() { message.error_content.error_type.clone() } else { Some(line) }
}

#[component]
fn Tick<'a>(message: &'a Message) -> impl IntoView + use<> {
    (message.status.can_be_skipped() && may_at(Action::StartJob, &message.endpoint_id)).then(|| {
        let session = format::shorten(&message.session_id, 24);
        let label = format!("Tick {} in {session} at {}", message.event_type_id, message.endpoint_id);
        view! {
            <input type="checkbox" name=JobChoice::messages().name value=message.message_id.to_string() aria-label=label
                autocomplete="off"/>
        }
    })
}
