//! What the four doors share: routes, extractors, errors as responses, and the exempt routes.

mod arrival;
pub mod assets;
pub mod describe;
pub mod extract;
pub mod fallback;
pub mod probes;
pub mod problem;
mod requests;
pub mod route;

use std::ops::Deref;
use std::sync::Arc;

pub use arrival::Arrival;
pub use route::{Access, Policy};

use crate::app::App;
use crate::live::Views;
use crate::mcp;

/// The router's state. It is cheap to clone.
#[derive(Clone)]
pub struct Web(Arc<Parts>);

pub struct Parts {
    pub app: App,
    pub views: Arc<Views>,
    pub requests: requests::Requests,
    pub readiness: probes::Readiness,
    pub mcp: mcp::Service,
}

impl Web {
    pub fn new(app: &App) -> Self {
        // Leptos panics without an executor. Only the first router in a process can set it.
        any_spawner::Executor::init_tokio().ok();
        Self(Arc::new(Parts {
            app: app.clone(),
            views: Arc::default(),
            requests: requests::Requests::default(),
            readiness: probes::Readiness::default(),
            mcp: mcp::service(app),
        }))
    }
}

impl Deref for Web {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}
