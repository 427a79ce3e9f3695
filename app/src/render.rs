//! The two ways in which a page is rendered.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Sender, channel};

use leptos::prelude::*;

use crate::components::Returned;
use crate::forms::Submitted;
use crate::{Shell, Viewing};

/// A live part of a page, as a circuit sends it.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Region {
    pub id: &'static str,
    pub html: String,
}

#[derive(Clone)]
pub(crate) enum Output {
    Document { shell: Arc<Shell>, has_live_region: Arc<AtomicBool> },
    Regions(Sender<Region>),
}

/// The whole document, for a browser. Call it within a Leptos `Owner`.
pub fn document(
    viewing: Viewing,
    shell: Shell,
    submitted: Option<Submitted>,
    page: impl FnOnce() -> AnyView,
) -> AnyView {
    provide_context(viewing);
    provide_context(Output::Document { shell: Arc::new(shell), has_live_region: Arc::default() });
    if let Some(submitted) = submitted {
        provide_context(Arc::new(Returned::new(submitted)));
    }
    page()
}

/// The page's live regions alone, for a circuit.
pub fn regions(viewing: Viewing, page: impl FnOnce() -> AnyView) -> Vec<Region> {
    let (sender, rendered) = channel();
    Owner::new().with(|| {
        provide_context(viewing);
        provide_context(Output::Regions(sender));
        page()
    });
    rendered.try_iter().collect()
}
