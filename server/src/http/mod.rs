//! What the doors share: a route's rule, the tower layers that enforce it, extractors, and errors as responses.

mod api_document;
mod arrival;
pub mod assets;
pub mod cookies;
mod download;
pub mod extract;
pub mod fallback;
pub mod layers;
mod observer;
mod page;
pub mod probes;
pub mod problem;
mod refusal_page;
mod request_counts;
mod rule;
mod rule_index;
mod security_headers;
pub mod sub_path;

pub use api_document::{ApiDocument, Responses, describe_content, describe_response};
pub use arrival::Arrival;
pub use download::Download;
pub use observer::Observer;
pub use page::{Page, PageLoader, Purpose};
pub use refusal_page::asks_for_html;
pub use request_counts::RequestCounts;
pub use rule::{Access, CIRCUIT, Class, Liveness, Policy, Rule};
pub use rule_index::RuleIndex;
