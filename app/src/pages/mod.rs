//! One function for each page.

pub mod account;
pub mod admin;
pub mod api_reference;
pub mod audit;
pub mod endpoints;
pub mod error;
pub mod event_types;
pub mod failures;
pub mod jobs;
pub mod message;
pub mod message_edit;
pub mod messages;
pub mod overview;
mod timeline;
