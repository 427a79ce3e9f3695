//! Weir's server. `docs/architecture.md` follows a request through it.
//!
//! This library exists for the binary and its tests. To talk to Weir from Rust, use `weir-agent`.
#![doc(hidden)]

mod api;
pub mod app;
pub mod background;
pub mod causes;
pub mod classify;
pub mod cli;
pub mod error;
pub mod identity;
mod ids;
pub mod limits;
mod live;
mod logging;
mod mcp;
mod outbound;
mod pacer;
mod pages;
mod pipeline;
pub mod queue;
pub mod recovery;
pub mod router;
pub mod secret;
pub mod server;
pub mod settings;
pub mod signals;
pub mod store;
mod text;
pub mod web;
pub mod word_index;
