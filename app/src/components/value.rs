//! Single values.

use leptos::prelude::*;
use weir_model::{Category, Guidance, Status, Timestamp};

use crate::format;

pub fn link(href: impl Into<String>, text: impl Into<String>) -> AnyView {
    view! { <a href=href.into()>{text.into()}</a> }.into_any()
}

pub fn link_button(href: impl Into<String>, text: &'static str, class: &'static str) -> AnyView {
    view! { <a class=format!("button {class}") href=href.into()>{text}</a> }.into_any()
}

pub fn muted(content: impl IntoAny) -> AnyView {
    view! { <span class="muted">{content.into_any()}</span> }.into_any()
}

pub fn mono(text: impl Into<String>) -> AnyView {
    view! { <code>{text.into()}</code> }.into_any()
}

/// A first line, with a quieter one beneath it.
pub fn stacked(main: impl IntoAny, beneath: impl IntoAny) -> AnyView {
    view! { <div class="stacked">{main.into_any()}<small>{beneath.into_any()}</small></div> }.into_any()
}

pub fn badge(tone: &str, text: impl Into<String>) -> AnyView {
    view! { <span class=format!("badge {tone}")>{text.into()}</span> }.into_any()
}

pub fn status_badge(status: Status) -> AnyView {
    badge(format::status_tone(status), format::words(status.as_str()))
}

pub fn advice(category: Category, guidance: Guidance) -> AnyView {
    stacked(badge(format::guidance_tone(guidance), format::words(guidance.as_str())), format::category(category))
}

/// Zero is quiet. Anything else links to what it counts.
pub fn tally(value: i64, tone: &'static str, href: String) -> AnyView {
    if value == 0 { muted("0") } else { view! { <a class=tone href=href>{format::number(value)}</a> }.into_any() }
}

/// In UTC, which the script turns into local time. So the HTML does not change as time passes.
fn time(at: Timestamp, style: Option<&'static str>) -> AnyView {
    let iso = at.to_string();
    let text = format!("{} UTC", iso.get(..19).unwrap_or_default().replace('T', " "));
    view! { <time datetime=iso class=style>{text}</time> }.into_any()
}

pub fn moment(at: Timestamp) -> AnyView {
    time(at, None)
}

pub fn ago(at: Timestamp) -> AnyView {
    time(at, Some("ago"))
}

pub fn ago_or(at: Option<Timestamp>, otherwise: &'static str) -> AnyView {
    at.map_or_else(|| muted(otherwise), ago)
}
