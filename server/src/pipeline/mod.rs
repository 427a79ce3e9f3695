//! The layers that a request passes on its way to a handler. `router.rs` has their order.

mod admit;
mod authenticate;
mod cross_site;
mod front;
mod identify;
mod security_headers;

pub use admit::admit;
pub use cross_site::{cross_site_layer, is_same_origin};
pub use front::{Arrival, front};
pub use identify::{Sessions, identify, sessions};
