//! What an address shows. Pages and circuits both start from this.

use serde::Deserialize;
use weir_app::pages::{audit, messages};
use weir_model::{Action, MessageRef, Range};

use crate::error::{Error, Result};
use crate::recovery::Paging;
use crate::web::extract::parse_query;

#[derive(Clone, Debug)]
pub enum View {
    Overview(Range),
    Failures(Paging),
    Group(String, Paging),
    Job(String),
    Messages(Box<messages::Query>),
    Message(MessageRef),
    Session(String, Paging),
    Endpoints,
    Endpoint(String, Range),
    EventTypes,
    EventType(String),
    Audit(audit::Query),
    Users,
    Agents,
    Agent(String),
    Security,
    Mcp,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Common {
    range: Range,
    page: Option<String>,
    id: String,
}

impl View {
    /// `address` is a path and a query.
    pub fn parse(address: &str) -> Result<Self> {
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        let Common { range, page, id: query_id } = parse_query(query)?;
        let paging = Paging::from(page);
        let id = |segment: &str| percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned();
        Ok(match path.split('/').collect::<Vec<_>>()[..] {
            ["", ""] => Self::Overview(range),
            ["", "failures"] => Self::Failures(paging),
            ["", "failures", group] => Self::Group(id(group), paging),
            ["", "jobs", job] => Self::Job(id(job)),
            ["", "messages"] => Self::Messages(parse_query(query)?),
            ["", "messages", event, message] => {
                Self::Message(MessageRef { event_id: id(event), message_id: id(message) })
            }
            ["", "sessions"] if !query_id.is_empty() => Self::Session(query_id, paging),
            ["", "endpoints"] => Self::Endpoints,
            ["", "endpoints", endpoint] => Self::Endpoint(id(endpoint), range),
            ["", "event-types"] => Self::EventTypes,
            ["", "event-types", event_type] => Self::EventType(id(event_type)),
            ["", "audit"] => Self::Audit(parse_query(query)?),
            ["", "admin", "users"] => Self::Users,
            ["", "admin", "agents"] => Self::Agents,
            ["", "admin", "agents", endpoint] => Self::Agent(id(endpoint)),
            ["", "admin", "security"] => Self::Security,
            ["", "admin", "mcp"] => Self::Mcp,
            _ => return Err(Error::not_found("not_found", "There is no such page. Check its address.")),
        })
    }

    pub fn action(&self) -> Action {
        match self {
            Self::Users | Self::Agents | Self::Agent(_) | Self::Security | Self::Mcp => Action::ViewAdministration,
            _ => Action::View,
        }
    }

    /// Circuits spend no budget, so they must not repeat a search that costs one.
    pub fn has_live_parts(&self) -> bool {
        match self {
            Self::Messages(query) => query.q.trim().is_empty(),
            Self::Audit(_) | Self::Users | Self::Agents => false,
            _ => true,
        }
    }
}
