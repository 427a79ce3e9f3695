//! Who is calling, and what they may do.

mod caller;
pub mod credentials;
mod hasher;
pub mod links;
mod lock_timers;
pub mod lockout;
pub mod oidc;
pub mod profile;
mod rules;
pub mod second_factor;
pub mod secret;
pub mod sign_ins;
pub mod users;

pub use caller::{Agent, Caller, Operator, Target, Via};
pub use hasher::Hasher;
pub use lock_timers::LockTimers;
