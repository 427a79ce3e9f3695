//! Payloads, errors and snippets.

use leptos::prelude::*;
use similar::{ChangeTag, TextDiff};

use super::{muted, notice};
use crate::{format, json};

/// More than this makes a page slow, and nobody reads it there.
const MAX_SHOWN: usize = 64 * 1024;
const MAX_COMPARED: usize = 4 << 20;
const MAX_DIFF_LINES: usize = 200;

pub fn code(text: impl Into<String>) -> AnyView {
    view! { <pre tabindex="0">{text.into()}</pre> }.into_any()
}

/// With a copy button, which the script shows.
pub fn copyable(text: impl Into<String>) -> AnyView {
    view! { <div class="copyable">{code(text)}<button type="button" class="small" data-copy="" hidden>"Copy"</button></div> }.into_any()
}

pub fn formatted_json(text: &str) -> AnyView {
    match json::indent(text, MAX_SHOWN) {
        Ok(whole) => code(whole),
        Err(start) => {
            (code(start), notice("info", format!("This is the start of {}.", format::count(text.len() as i64, "byte"))))
                .into_any()
        }
    }
}

/// The changed lines of two payloads, once both are indented alike.
pub fn difference(before: &str, after: &str) -> AnyView {
    let [before, after] =
        [before, after].map(|text| json::indent(text, MAX_COMPARED).unwrap_or_else(|start| start) + "\n");
    let diff = TextDiff::configure().timeout(std::time::Duration::from_millis(50)).diff_lines(&before, &after);
    let hunks = diff.grouped_ops(2);
    if hunks.is_empty() {
        return muted("Nothing differs but white space.");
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
    let more = changes.next().map(|_| muted("… and more"));
    view! { <pre class="diff" tabindex="0">{lines}{more}</pre> }.into_any()
}
