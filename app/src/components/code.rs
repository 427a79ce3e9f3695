//! Payloads, errors and snippets.

use leptos::prelude::*;

use super::{Notice, Tone};
use crate::{format, json};

/// More than this makes a page slow, and nobody reads it there.
const MAX_SHOWN: usize = 64 * 1024;

#[component]
pub fn Code(#[prop(into)] text: String) -> impl IntoView {
    view! { <pre tabindex="0">{text}</pre> }
}

/// With a copy button, which the script shows.
#[component]
pub fn Copyable(#[prop(into)] text: String) -> impl IntoView {
    view! { <div class="copyable"><Code text/><button type="button" class="small" data-copy="" hidden>"Copy"</button></div> }
}

#[component]
pub fn FormattedJson<'a>(json: &'a str) -> AnyView {
    match json::indent(json, MAX_SHOWN) {
        Ok(whole) => view! { <Code text=whole/> }.into_any(),
        Err(start) => view! {
            <Code text=start/>
            <Notice tone=Tone::Info>{format!("This is the start of {}.", format::count(json.len() as i64, "byte"))}</Notice>
        }
        .into_any(),
    }
}
