//! Signing in, and one's own account.

pub mod entrance;
pub mod profile;
pub mod second_factor;
pub mod unsent;
