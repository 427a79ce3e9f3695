//! Payloads, errors and snippets.

use std::time::Duration;

use leptos::prelude::*;
use similar::{ChangeTag, TextDiff};

use super::{Muted, Notice, Tone};
use crate::{format, json};

/// More than this makes a page slow, and nobody reads it there.
const MAX_SHOWN: usize = 64 * 1024;
const MAX_COMPARED: usize = 4 << 20;
const MAX_DIFF_LINES: usize = 200;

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

/// The changed lines of two payloads, once both are indented alike.
#[component]
pub fn Difference<'a>(before: &'a str, after: &'a str) -> AnyView {
    let as_lines = |text| json::indent(text, MAX_COMPARED).unwrap_or_else(|start| start) + "\n";
    let before = as_lines(before);
    let after = as_lines(after);
    let diff = TextDiff::configure().timeout(Duration::from_millis(50)).diff_lines(&before, &after);
    let hunks = diff.grouped_ops(2);
    if hunks.is_empty() {
        return view! { <Muted>"Nothing differs but white space."</Muted> }.into_any();
    }
    let mut changes = hunks.iter().flatten().flat_map(|op| diff.iter_changes(op));
    let line = |change: similar::Change<&str>| {
        let text = format::shorten(change.value().trim_end(), 2_000);
        match change.tag() {
            ChangeTag::Delete => view! { <del>{format!("- {text}")}</del> }.into_any(),
            ChangeTag::Insert => view! { <ins>{format!("+ {text}")}</ins> }.into_any(),
            ChangeTag::Equal => view! { <span>{format!("  {text}")}</span> }.into_any(),
        }
    };
    let lines: Vec<AnyView> = changes.by_ref().take(MAX_DIFF_LINES).map(line).collect();
    let more = changes.next().map(|_| view! { <Muted>"… and more"</Muted> });
    view! { <pre class="diff" tabindex="0">{lines}{more}</pre> }.into_any()
}
