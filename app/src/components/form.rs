use leptos::prelude::*;

#[component]
pub fn Field(
    label: &'static str,
    name: &'static str,
    #[prop(default = "text")] kind: &'static str,
    #[prop(optional, into)] value: String,
    #[prop(optional, into)] hint: Option<String>,
    #[prop(optional)] placeholder: Option<&'static str>,
    #[prop(default = "off")] autocomplete: &'static str,
    #[prop(optional)] required: bool,
    #[prop(optional)] autofocus: bool,
) -> impl IntoView {
    view! {
        <label class="field">
            <span>{label}</span>
            <input type=kind name=name value=value placeholder=placeholder autocomplete=autocomplete required=required autofocus=autofocus/>
            {hint.map(|hint| view! { <small>{hint}</small> })}
        </label>
    }
    .into_any()
}

/// `options` are values with their labels.
pub fn select(label: impl Into<String>, name: &'static str, options: Vec<(String, String)>, chosen: &str) -> AnyView {
    let options = options.into_iter().map(|(value, text)| {
        let selected = value == chosen;
        view! { <option value=value selected=selected>{text}</option> }
    });
    view! { <label class="field"><span>{label.into()}</span><select name=name>{options.collect_view()}</select></label> }.into_any()
}

/// Options for a filter: "Any", and then each value under its `label`.
pub fn any_or<T: ToString>(values: impl IntoIterator<Item = T>, label: fn(&str) -> String) -> Vec<(String, String)> {
    let named = values.into_iter().map(|value| value.to_string()).map(|value| (value.clone(), label(&value)));
    [(String::new(), "Any".to_owned())].into_iter().chain(named).collect()
}

pub fn checkbox(label: &'static str, name: &'static str, checked: bool) -> AnyView {
    view! { <label class="check"><input type="checkbox" name=name value="true" checked=checked/>{label}</label> }
        .into_any()
}

pub fn hidden(name: &'static str, value: impl Into<String>) -> AnyView {
    view! { <input type="hidden" name=name value=value.into()/> }.into_any()
}

pub fn submit(text: impl Into<String>, class: &'static str) -> AnyView {
    view! { <button class=class>{text.into()}</button> }.into_any()
}

/// `class` lays it out: `stack` or `inline`.
pub fn post_form(action: impl Into<String>, class: &'static str, content: Vec<AnyView>) -> AnyView {
    view! { <form method="post" action=action.into() class=class>{content}</form> }.into_any()
}

pub fn post_button(action: impl Into<String>, text: &'static str, class: &'static str) -> AnyView {
    post_form(action, "", vec![submit(text, class)])
}

/// A button that first unfolds a warning, since what it does cannot be undone.
pub fn confirmed_button(action: impl Into<String>, text: &'static str, warning: &'static str) -> AnyView {
    let form = post_form(
        action,
        "stack",
        vec![super::paragraph(warning), submit(format!("Yes, {}", text.to_lowercase()), "danger")],
    );
    view! { <details class="confirm"><summary class="button small">{text}</summary>{form}</details> }.into_any()
}

/// Leptos does not escape what is inside a textarea, so every textarea must be this one.
pub fn textarea(label: &'static str, name: &'static str, text: &str) -> AnyView {
    // Browsers drop the first newline, so one is added for them to drop.
    let escaped = format!("\n{}", text.replace('&', "&amp;").replace('<', "&lt;"));
    view! {
        <label class="field"><span>{label}</span><textarea name=name rows="22" spellcheck="false" inner_html=escaped></textarea></label>
    }
    .into_any()
}

#[test]
fn a_textarea_cannot_be_closed_by_its_text() {
    let html = textarea("Payload", "payload", "</textarea><script>&amp;").to_html();
    assert!(html.contains(">\n&lt;/textarea>&lt;script>&amp;amp;</textarea>"), "{html}");
}
