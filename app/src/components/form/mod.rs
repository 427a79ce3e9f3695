//! Every form that is posted is a [`Form`], so what one of them must do, all of them do.

mod inputs;

use std::sync::Arc;

pub use inputs::*;
use leptos::prelude::*;

use super::{Content, LazyContent, within};
use crate::forms::{Field, Submitted};

#[derive(Clone, Copy, Default)]
pub enum Layout {
    #[default]
    Stack,
    /// A stack as wide as the page.
    Wide,
    Inline,
    /// Inline, with labels that only a screen reader meets.
    InCell,
    Plain,
}

/// What the enclosing form was sent with, if its page is being shown again.
#[derive(Clone)]
struct Sent(Option<Arc<Submitted>>);

#[component]
pub fn Form<'a>(#[prop(into)] action: String, #[prop(optional)] layout: Layout, children: LazyContent<'a>) -> AnyView {
    let path = action.split('?').next().unwrap_or_default();
    let sent = Sent(use_context::<Arc<Submitted>>().filter(|submitted| submitted.action == path));
    let class = match layout {
        Layout::Stack => Some("stack"),
        Layout::Wide => Some("stack full"),
        Layout::Inline => Some("inline"),
        Layout::InCell => Some("inline bare"),
        Layout::Plain => None,
    };
    view! { <form method="post" action=action class=class>{within(sent, children.0)}</form> }.into_any()
}

/// A form that changes nothing: it loads its own page again, with its fields as the query.
#[component]
pub fn Filters(children: Content) -> impl IntoView {
    view! { <form class="inline filters">{children.0}<button>"Filter"</button></form> }
}

/// What was typed into the field, if the enclosing form has come back. A box that was not ticked is empty.
fn typed(field: Field) -> Option<String> {
    let Sent(submitted) = use_context()?;
    Some(submitted?.fields.get(field.name).unwrap_or_default().to_owned())
}
