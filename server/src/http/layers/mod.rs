//! One tower layer to a file. `router/layers.rs` puts them in order.

pub mod admit_agent;
pub mod authenticate;
pub mod authorize;
pub mod budget;
pub mod buffer_body;
pub mod cross_site;
pub mod edge;
pub mod reception;
pub mod sign_in;
