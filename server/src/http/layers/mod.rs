//! One tower layer to a file. `router/layers.rs` puts them in order.

pub mod authenticate;
pub mod authorize;
pub mod budget;
pub mod buffer_body;
pub mod cross_site;
pub mod edge;
pub mod observe;
pub mod quick_refusal;
pub mod receive_policy;
pub mod security_headers;
pub mod sign_in;
