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
mod sign_in_store;
pub mod sign_ins;
pub mod users;

pub use caller::{Agent, Caller, Operator, Target, Via};
pub use hasher::Hasher;
pub use lock_timers::LockTimers;
pub use sign_in_store::SignInStore;
