//! Weir's pages: view data in, HTML out. Nothing here does I/O.
#![recursion_limit = "256"]

mod components;
mod format;
mod json;
pub mod links;
mod page;
pub mod pages;
mod shell;

pub use page::{Context, Page, Posted, Region};
pub use shell::{Shell, Viewer, document};
