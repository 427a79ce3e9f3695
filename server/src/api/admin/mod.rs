//! The Owner's routes.

pub mod credentials;
pub mod endpoints;
pub mod security;
pub mod users;
