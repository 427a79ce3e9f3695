//! Shows message counts by status, each linked to the list of those messages.

use leptos::prelude::*;
use weir_model::{Action, Counts, EndpointId, EventTypeId, Status, format, links};

use crate::components::*;
use crate::context::{may, with_base_path};
use crate::forms::{MessageQuery, StatusFilter};

/// Selects which messages are counted: all of them, one endpoint's or one event type's.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    All,
    Endpoint(&'a EndpointId),
    EventType(&'a EventTypeId),
}

impl Scope<'_> {
    /// Returns the URL that lists this scope's messages with these statuses.
    pub fn list(self, statuses: &[Status]) -> String {
        self.list_of(StatusFilter::of(statuses))
    }

    /// Returns the URL that lists this scope's messages that are waiting for a retry.
    pub fn retrying(self) -> String {
        self.list_of(StatusFilter::retrying())
    }

    fn list_of(self, status: StatusFilter) -> String {
        let mut query = MessageQuery { status, ..MessageQuery::default() };
        match self {
            Self::All => {}
            Self::Endpoint(id) => query.endpoint = Some(id.clone()),
            Self::EventType(id) => query.event_type = Some(id.clone()),
        }
        query.address()
    }
}

#[component]
pub fn CountStats<'a>(counts: Counts, scope: Scope<'a>) -> AnyView {
    let failures = if let Scope::All = scope { "/failures".to_owned() } else { scope.list(Status::FAILURES) };
    view! {
        <Stats>
            <Stat label="Failed" hint=Term::Failed value=counts.failures() tone=Tone::Bad href=failures/>
            {(counts.scheduled > 0).then(|| view! { <Stat label="Scheduled" hint=Term::Scheduled value=counts.scheduled href=scope.list(&[Status::Scheduled])/> })}
            <Stat label="Retrying" hint=Term::Retrying value=counts.retrying tone=Tone::Warn href=scope.retrying()/>
            <Stat label="Deferred" hint=Term::Deferred value=counts.deferred href=scope.list(&[Status::Deferred])/>
            <Stat label="Pending" hint=Term::Pending value=counts.pending - counts.retrying href=scope.list(&[Status::Pending])/>
            <Stat label="Processing" hint=Term::Lease value=counts.processing href=scope.list(&[Status::Processing])/>
            {(counts.completed > 0 || counts.sent_back == 0).then(|| view! {
                <Stat label="Completed" value=counts.completed href=scope.list(&[Status::Completed])/>
            })}
            {(counts.sent_back > 0).then(|| view! { <Stat label="Sent back" hint=Term::SentBack value=counts.sent_back href=scope.list(&[Status::SentBack])/> })}
        </Stats>
    }
    .into_any()
}

#[component]
pub fn UnroutedNotice<'a>(count: i64, scope: Scope<'a>) -> Option<AnyView> {
    let notice = view! {
        <Notice tone=Tone::Warn>
            "No endpoint subscribes to "
            <a href=with_base_path(scope.list(&[Status::Unrouted]))>{format::count(count, "unrouted event")}</a>
            " yet. The first subscriber will get them. "
            {may(Action::Skip).then(|| view! {
                <a href=with_base_path(links::skip_all_in(&scope.list(&[Status::Unrouted])))>"Skip them instead"</a>
            })}
        </Notice>
    };
    (count > 0).then(|| notice.into_any())
}

#[component]
pub fn RetryingNotice<'a>(count: i64, scope: Scope<'a>) -> Option<AnyView> {
    let notice = view! {
        <Notice tone=Tone::Warn>
            "Waiting for a retry: "<a href=with_base_path(scope.retrying())>{format::count(count, "message")}</a>
            ". A message joins a failure group only once it has no retry left."
        </Notice>
    };
    (count > 0).then(|| notice.into_any())
}
