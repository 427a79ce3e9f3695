//! Contains the page for one session. Messages with the same session id are delivered in order, so a failed one
//! blocks those behind it.

use leptos::prelude::*;
use weir_model::{ListLength, Message, MessagePage, SessionId, format, links};

use crate::components::*;
use crate::context::with_base_path;
use crate::forms::{PageQuery, form};

form! {
    pub struct SessionQuery {
        #[field(name = "id")]
        pub id: SessionId,
    }
}

#[component]
pub fn SessionPage<'a>(
    id: &'a SessionId,
    found: &'a MessagePage,
    at: &'a PageQuery,
    length: ListLength,
    /// The failed messages that the session is waiting for, one at each endpoint that has any.
    blockers: &'a [Message],
) -> AnyView {
    let title = &format!("Session {id}");
    view! {
        <Page title>
            <Heading title>"Messages with the same session are delivered in order, one at a time at each endpoint. The oldest is at the bottom."</Heading>
            <Live id="blocks">{blockers.iter().map(|leader| view! { <Blocked leader/> }).collect_view()}</Live>
            <Live id="messages">
                <Panel title="Messages">
                    <MessageTable messages=&found.messages tickable=true>
                        <Empty slot title="No messages">
                            "Nothing was published in this session, or all of it has been resolved and deleted."
                        </Empty>
                    </MessageTable>
                    <Pager address=links::session(id) at next=&found.continuation_token rows=found.messages.len() length noun="message"/>
                </Panel>
            </Live>
        </Page>
    }
    .into_any()
}

#[component]
fn Blocked<'a>(leader: &'a Message) -> AnyView {
    view! {
        <Notice tone=Tone::Warn>
            {format!("Blocked at {} by a failed ", leader.endpoint_id)}
            <a href=with_base_path(links::message(leader))>{leader.event_type_id.to_string()}</a>
            {leader.behind.filter(|count| *count > 0).map(|count| format!(", with {} deferred behind it", format::count(count, "message")))}
            "."
        </Notice>
    }
    .into_any()
}
