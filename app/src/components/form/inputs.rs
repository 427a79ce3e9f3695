//! Each input shows its `value` until its form comes back, and then what was typed.

use leptos::prelude::*;

use super::typed;
use crate::components::Content;
use crate::format;
use crate::forms::Field;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum InputKind {
    #[default]
    Text,
    Number,
    Email,
    Time,
    Username,
    OneTimeCode,
    CurrentPassword,
    NewPassword,
}

impl InputKind {
    fn html_type(self) -> &'static str {
        match self {
            Self::Text | Self::Username | Self::OneTimeCode => "text",
            Self::Number => "number",
            Self::Email => "email",
            Self::Time => "datetime-local",
            Self::CurrentPassword | Self::NewPassword => "password",
        }
    }

    fn autocomplete(self) -> &'static str {
        match self {
            Self::Username => "username",
            Self::OneTimeCode => "one-time-code",
            Self::CurrentPassword => "current-password",
            Self::NewPassword => "new-password",
            Self::Text | Self::Number | Self::Email | Self::Time => "off",
        }
    }

    fn is_secret(self) -> bool {
        matches!(self, Self::OneTimeCode | Self::CurrentPassword | Self::NewPassword)
    }
}

#[component]
fn Labelled(#[prop(into)] label: String, children: Content) -> impl IntoView {
    view! { <label class="field"><span>{label}</span>{children.0}</label> }
}

#[component]
pub fn Input(
    field: Field,
    #[prop(optional)] kind: InputKind,
    #[prop(optional, into)] value: String,
    #[prop(optional, into)] hint: Option<String>,
    #[prop(optional)] placeholder: Option<&'static str>,
    #[prop(optional)] required: bool,
    #[prop(optional)] autofocus: bool,
    /// What was typed is not shown again.
    #[prop(optional)]
    forgets: bool,
) -> impl IntoView {
    let value = typed(field).filter(|_| !kind.is_secret() && !forgets).unwrap_or(value);
    view! {
        <Labelled label=field.label>
            <input type=kind.html_type() name=field.name value=value placeholder=placeholder
                autocomplete=kind.autocomplete() required=required autofocus=autofocus/>
            {hint.map(|hint| view! { <small>{hint}</small> })}
        </Labelled>
    }
}

/// A number that must be filled in.
#[component]
pub fn NumberInput(
    field: Field,
    #[prop(into)] value: i64,
    #[prop(optional, into)] hint: Option<String>,
) -> impl IntoView {
    view! { <Input field kind=InputKind::Number value=value.to_string() nostrip:hint required=true/> }
}

/// One option of a [`Select`].
pub struct Choice {
    value: String,
    label: String,
}

impl Choice {
    pub fn new(value: impl ToString, label: impl ToString) -> Self {
        Self { value: value.to_string(), label: label.to_string() }
    }

    /// Each variant, under its name in words.
    pub fn of_variants(variants: &[impl ToString]) -> Vec<Self> {
        variants.iter().map(ToString::to_string).map(|name| Self::new(&name, format::words(&name))).collect()
    }

    pub fn of_ids<'a>(ids: impl IntoIterator<Item = &'a String>) -> Vec<Self> {
        ids.into_iter().map(|id| Self::new(id, id)).collect()
    }
}

#[component]
pub fn Select(
    field: Field,
    #[prop(into)] choices: Vec<Choice>,
    #[prop(optional, into)] value: String,
    /// Offers "Any" first, which is sent as empty.
    #[prop(optional)]
    or_any: bool,
    /// In place of the field's own.
    #[prop(optional)]
    label: Option<String>,
) -> impl IntoView {
    let chosen = typed(field).unwrap_or(value);
    let options = or_any.then(|| Choice::new("", "Any")).into_iter().chain(choices).map(|choice| {
        let is_chosen = choice.value == chosen;
        view! { <option value=choice.value selected=is_chosen>{choice.label}</option> }
    });
    let options = options.collect_view();
    view! {
        <Labelled label=label.unwrap_or(field.label.into())><select name=field.name>{options}</select></Labelled>
    }
}

#[component]
pub fn Checkbox(field: Field, checked: bool) -> impl IntoView {
    let checked = typed(field).map_or(checked, |text| !text.is_empty());
    view! { <label class="check"><input type="checkbox" name=field.name value="true" checked=checked/>{field.label}</label> }
}

#[component]
pub fn Hidden(field: Field, #[prop(into)] value: String) -> impl IntoView {
    view! { <input type="hidden" name=field.name value=value/> }
}

/// Leptos does not escape what is inside a textarea, so every textarea must be this one.
#[component]
pub fn Textarea(field: Field, #[prop(into)] value: String) -> impl IntoView {
    let text = typed(field).unwrap_or(value);
    // Browsers drop the first newline, so one is added for them to drop.
    let escaped = format!("\n{}", text.replace('&', "&amp;").replace('<', "&lt;"));
    view! {
        <Labelled label=field.label>
            <textarea name=field.name rows="22" spellcheck="false" inner_html=escaped></textarea>
        </Labelled>
    }
}

#[test]
fn a_textarea_cannot_be_closed_by_its_text() {
    let field = Field { name: "payload", label: "Payload" };
    let html = view! { <Textarea field value="</textarea><script>&amp;"/> }.to_html();
    assert!(html.contains(">\n&lt;/textarea>&lt;script>&amp;amp;</textarea>"), "{html}");
}
