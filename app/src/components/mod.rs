//! The few pieces from which every page is built. `static/weir.css` styles them.

mod chart;
mod code;
mod form;
mod layout;
mod lists;
mod value;

pub use chart::*;
pub use code::*;
pub use form::*;
pub use layout::*;
pub use lists::*;
pub use value::*;

/// `views![a, b]` is a `Vec<AnyView>`.
macro_rules! views {
    ($($view:expr),* $(,)?) => {
        vec![$(leptos::prelude::IntoAny::into_any($view)),*]
    };
}

pub(crate) use views;
