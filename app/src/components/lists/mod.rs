//! Tables and figures that more than one page shows.

mod audits;
mod counts;
mod endpoints;
mod groups;
mod jobs;
mod messages;
mod tokens;

pub use audits::*;
pub use counts::*;
pub use endpoints::*;
pub use groups::*;
pub use jobs::*;
pub use messages::*;
pub use tokens::*;
