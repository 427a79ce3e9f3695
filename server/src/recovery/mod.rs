//! What operators do: look at endpoints and failures, search, and resubmit or skip, singly or in bulk.

mod audits;
mod conditions;
mod endpoints;
mod event_types;
mod filters;
mod groups;
mod health;
mod job_reports;
mod job_runner;
mod jobs;
mod messages;
mod paging;
mod recover;
mod regrouping;
mod retention;
mod webhook;

pub use audits::Audits;
pub use endpoints::Endpoints;
pub use event_types::EventTypes;
pub use groups::Groups;
pub use health::Health;
pub use job_reports::JobReports;
pub use job_runner::JobRunner;
pub use jobs::{JobTerms, Jobs};
pub use messages::Messages;
pub(crate) use messages::{find_message, no_such_message};
pub use paging::{Pager, Paging};
pub use recover::{MAX_REASON, Recovery, Report};
pub use regrouping::Regrouping;
pub use retention::{Purge, Purged, Retention};
pub use webhook::Webhook;
