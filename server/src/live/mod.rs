//! The live door: circuits for pages, and an event stream for programs.

pub mod circuit;
pub mod hub;
mod views;

use std::time::Duration;

use tokio::sync::watch;

pub use views::Views;

use crate::app::App;
use crate::identity::{Operator, sign_ins};

/// Expiry makes no announcement, so it is looked for this often.
const RECHECK: Duration = Duration::from_secs(20);

/// Returns when the operator may no longer watch. `changes` must have been subscribed to before this is
/// first polled, and the first check comes at once, so nothing since authentication is missed.
async fn revoked(app: &App, operator: &Operator, mut changes: watch::Receiver<()>) {
    while Box::pin(sign_ins::still_holds(app, operator)).await {
        tokio::time::timeout(RECHECK, changes.changed()).await.ok();
    }
}
