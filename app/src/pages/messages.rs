use leptos::prelude::*;
use weir_model::{Length, MessagePage, Status};

use crate::components::*;
use crate::forms::{PageQuery, Period, form};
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
    query: &'a MessageQuery,
    period: &'a Period,
    found: &'a MessagePage,
    at: &'a PageQuery,
    length: Length,
    endpoints: &'a [String],
    retention_days: i64,
) -> AnyView {
    let filters = &[query.filters(), period.parameters()].concat();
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
            format!("Searched for {searched}. Words match whole. Try prefix*, field:value or \"a phrase\". {kept}")
        }
    }
}
