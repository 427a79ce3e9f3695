//! Signing in, and one's own account.

mod entrance;
mod profile;
mod second_factor;

pub use entrance::*;
pub use profile::*;
pub use second_factor::*;
