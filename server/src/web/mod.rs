//! What the four doors share: routes, extractors, errors as responses, and the exempt routes.

pub mod assets;
pub mod extract;
pub mod fallback;
pub mod probes;
pub mod problem;
pub mod route;

use std::ops::Deref;
use std::sync::Arc;

pub use route::{Access, Policy};

use crate::api::metrics::Requests;
use crate::app::App;
use crate::error::Result;
use crate::live::Views;
use crate::{mcp, pipeline};

/// The router's state. It is cheap to clone.
#[derive(Clone)]
pub struct Web(Arc<Parts>);

pub struct Parts {
    pub app: App,
    pub views: Arc<Views>,
    pub requests: Requests,
    pub readiness: probes::Readiness,
    pub sessions: pipeline::Sessions,
    pub mcp: mcp::Service,
}

/// The state of one route's layers.
pub struct Guard {
    pub web: Web,
    pub rule: route::Rule,
}

impl Web {
    pub fn new(app: &App) -> Result<Self> {
        // Leptos panics without an executor. Only the first router in a process can set it.
        any_spawner::Executor::init_tokio().ok();
        Ok(Self(Arc::new(Parts {
            app: app.clone(),
            views: Arc::default(),
            requests: Requests::default(),
            readiness: probes::Readiness::default(),
            sessions: pipeline::sessions(app)?,
            mcp: mcp::service(app),
        })))
    }

    pub fn guard(&self, rule: route::Rule) -> Arc<Guard> {
        Arc::new(Guard { web: self.clone(), rule })
    }
}

impl Deref for Web {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}
