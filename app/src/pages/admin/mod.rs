//! The Owner's pages.

pub mod agent;
pub mod agents;
pub mod configuration;
pub mod define;
pub mod mcp;
pub mod security;
mod snippets;
pub mod users;
