//! The live door: circuits for pages, and an event stream for programs.

pub mod circuit;
pub mod hub;
mod search_turns;
mod snapshot;
mod views;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub use views::Views;

use crate::accounts::SignIns;
use crate::limits::Limits;
use crate::recovery::Health;
use crate::rights::Rights;

pub struct Live {
    pub rights: Arc<Rights>,
    pub limits: Arc<Limits>,
    pub sign_ins: Arc<SignIns>,
    pub health: Arc<Health>,
    pub shutdown: CancellationToken,
    pub public_origin: Option<String>,
    pub views: Views,
}
