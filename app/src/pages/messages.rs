use leptos::prelude::*;
use weir_model::{Action, ExportFormat, JobAction, Length, MessageFilter, MessagePage, Status, Timestamp};

use super::new_job::JobChoice;
use crate::components::*;
use crate::context::may;
use crate::forms::{FieldError, Fields, FormData, PageQuery, Period, form};
use crate::{format, links};

form! {
    #[derive(Default)]
    pub struct MessageQuery {
        #[field(name = "q", alias = "text")]
        pub text: Option<String>,
        #[field(name = "status", label = "Status")]
        pub statuses: Vec<Status>,
        #[field(name = "endpoint", alias = "endpointId", label = "Endpoint")]
        pub endpoint: Option<String>,
        #[field(name = "type", alias = "eventTypeId", label = "Event type")]
        pub event_type: Option<String>,
        /// Not trimmed, since a session id may end in a space.
        #[field(name = "session", alias = "sessionId", label = "Session")]
        pub session: String,
        #[field(name = "correlation", alias = "correlationId")]
        pub correlation: Option<String>,
    }
}

form! {
    pub struct ExportQuery {
        #[field(name = "format", label = "Format")]
        pub format: ExportFormat,
    }
}

/// All that narrows a list of messages.
pub struct MessageSearch {
    pub query: MessageQuery,
    pub period: Period,
}

impl FormData for MessageSearch {
    fn read(fields: &Fields) -> Result<Self, FieldError> {
        Ok(Self { query: MessageQuery::read(fields)?, period: Period::read(fields)? })
    }
}

impl MessageSearch {
    pub fn filter(&self, now: Timestamp) -> MessageFilter {
        let Self { query, period } = self;
        MessageFilter {
            text: query.text.clone(),
            status: Some(query.statuses.clone()),
            endpoint_id: query.endpoint.clone(),
            event_type_id: query.event_type.clone().map(|event_type| vec![event_type]),
            session_id: Some(query.session.clone()).filter(|id| !id.is_empty()),
            correlation_id: query.correlation.clone(),
            enqueued_at_from: period.start(now),
            enqueued_at_to: period.end(),
            ..MessageFilter::default()
        }
    }

    /// Those that are set, by name.
    pub fn parameters(&self) -> Vec<(&'static str, String)> {
        [self.query.filters(), self.period.parameters()].concat()
    }
}

impl MessageQuery {
    pub fn address(&self) -> String {
        links::with_query("/messages", &self.filters())
    }

    /// Those that are set, by name.
    fn filters(&self) -> Vec<(&'static str, String)> {
        let mut filters = vec![
            (Self::text().name, self.text.clone().unwrap_or_default()),
            (Self::statuses().name, self.status_list()),
            (Self::endpoint().name, self.endpoint.clone().unwrap_or_default()),
            (Self::event_type().name, self.event_type.clone().unwrap_or_default()),
            (Self::session().name, self.session.clone()),
            (Self::correlation().name, self.correlation.clone().unwrap_or_default()),
        ];
        filters.retain(|(_, value)| !value.is_empty());
        filters
    }

    fn status_list(&self) -> String {
        Vec::from_iter(self.statuses.iter().map(|status| status.as_str())).join(",")
    }
}

#[component]
pub fn MessagesPage<'a>(
    search: &'a MessageSearch,
    found: &'a MessagePage,
    at: &'a PageQuery,
    length: Length,
    endpoints: &'a [String],
    retention_days: i64,
) -> AnyView {
    let MessageSearch { query, period } = search;
    let filters = &search.parameters();
    let is_filtered = !filters.is_empty();
    let search = Search {
        text: query.text.clone().unwrap_or_default(),
        within: filters.iter().filter(|(name, _)| *name != MessageQuery::text().name).cloned().collect(),
    };
    let lead = match &query.text {
        Some(text) => format!("With “{}”, newest first. A search does not refresh itself.", format::shorten(text, 200)),
        None => "Newest first.".into(),
    };
    let results = view! {
        <Panel>
            <MessageTable messages=&found.messages tickable=true>
                <Empty slot title=if is_filtered { "No message matches" } else { "No messages yet" }>
                    {match found.continuation_token {
                        Some(_) => "None does among the thousands read so far. The next page goes further back.".into(),
                        None => why_empty(filters, retention_days),
                    }}
                </Empty>
            </MessageTable>
            <Pager address=links::with_query("/messages", filters) at next=&found.continuation_token rows=found.messages.len()
                length noun="message"/>
        </Panel>
    };
    view! {
        <Page title="Messages" search>
            <Heading title="Messages">
                {lead}
                <Aside slot>{is_filtered.then(|| view! { <LinkButton href="/messages">"Clear filters"</LinkButton> })}</Aside>
            </Heading>
            <MessageFilters query period endpoints/>
            {(!found.messages.is_empty() || found.continuation_token.is_some()).then(|| view! { <ForAllFound filters/> })}
            {match query.text {
                Some(_) => results.into_any(),
                None => view! { <Live id="messages">{results}</Live> }.into_any(),
            }}
        </Page>
    }
    .into_any()
}

#[component]
fn MessageFilters<'a>(query: &'a MessageQuery, period: &'a Period, endpoints: &'a [String]) -> AnyView {
    let mut statuses = Choice::of_variants(Status::ALL);
    if query.statuses.len() > 1 {
        statuses.push(Choice::new(query.status_list(), format::words(&query.status_list().replace(',', ", "))));
    }
    view! {
        <Filters>
            <Hidden field=MessageQuery::text() value=query.text.clone().unwrap_or_default()/>
            <Hidden field=MessageQuery::correlation() value=query.correlation.clone().unwrap_or_default()/>
            <Select field=MessageQuery::statuses() choices=statuses or_any=true value=query.status_list()/>
            <Select field=MessageQuery::endpoint() choices=Choice::of_ids(endpoints) or_any=true
                value=query.endpoint.clone().unwrap_or_default()/>
            <Input field=MessageQuery::event_type() value=query.event_type.clone().unwrap_or_default()/>
            <Input field=MessageQuery::session() value=&query.session/>
            <PeriodInputs period/>
        </Filters>
    }
    .into_any()
}

/// A job needs a filter, so that none is about everything by mistake.
#[component]
fn ForAllFound<'a>(filters: &'a [(&'static str, String)]) -> AnyView {
    let with = |path: &str, own: &[(&str, &str)]| links::with_query(&links::with_query(path, own), filters);
    let actions = JobAction::ON_A_SELECTION.iter().filter(|action| !filters.is_empty() && may(Action::from(**action)));
    let jobs = actions.map(|action| {
        let href =
            with("/jobs/new", &[(JobChoice::action().name, action.as_str()), (JobChoice::is_search().name, "true")]);
        view! { <LinkButton href small=true>{format!("{}…", format::words(action.as_str()))}</LinkButton> }
    });
    let export = |format: ExportFormat| with("/messages/export", &[(ExportQuery::format().name, format.as_str())]);
    view! {
        <Actions>
            <Muted>"All that match:"</Muted>
            {jobs.collect_view()}
            <LinkButton href=export(ExportFormat::Csv) small=true>"Export CSV"</LinkButton>
            <LinkButton href=export(ExportFormat::JsonLines) small=true>"Export JSON Lines"</LinkButton>
        </Actions>
    }
    .into_any()
}

fn why_empty(filters: &[(&str, String)], retention_days: i64) -> String {
    let days = format::count(retention_days, "day");
    let kept = format!("Resolved messages are kept for {days}, and the others until they are resolved.");
    let described = filters.iter().map(|(name, value)| match *name == MessageQuery::text().name {
        true => format!("“{}” in ids, types, sessions, tickets, payloads and errors", format::shorten(value, 200)),
        false if *name == Period::last_minutes().name => format!("the last {value} minutes"),
        false if *name == Period::from().name => "a time after From".into(),
        false if *name == Period::to().name => "a time before To".into(),
        false => format!("{name} {value}"),
    });
    match &*Vec::from_iter(described).join(", ") {
        "" => format!("They appear here as agents publish. {kept}"),
        searched => {
            format!(
                "Searched for {searched}. Words match whole. Try prefix*, field:value (of a payload) or \"a phrase\". {kept}"
            )
        }
    }
}
