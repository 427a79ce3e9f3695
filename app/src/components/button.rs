use leptos::prelude::*;

use super::{Content, Form, Layout};
use crate::forms::Field;

#[derive(Clone, Copy, Default)]
pub enum Emphasis {
    #[default]
    Normal,
    Primary,
    Danger,
    Quiet,
}

fn classes(emphasis: Emphasis, small: bool) -> String {
    let emphasis = match emphasis {
        Emphasis::Normal => "",
        Emphasis::Primary => " primary",
        Emphasis::Danger => " danger",
        Emphasis::Quiet => " quiet",
    };
    format!("button{emphasis}{}", if small { " small" } else { "" })
}

/// Sends the form that it is in.
#[component]
pub fn Button(
    #[prop(optional)] emphasis: Emphasis,
    #[prop(optional)] small: bool,
    #[prop(optional)] disabled: bool,
    /// A field that is sent only if this is the button that is pressed.
    #[prop(optional)]
    sets: Option<Field>,
    #[prop(default = "true")] to: &'static str,
    children: Content,
) -> impl IntoView {
    view! {
        <button class=classes(emphasis, small) disabled=disabled name=sets.map(|field| field.name) value=sets.map(|_| to)>
            {children.0}
        </button>
    }
}

#[component]
pub fn LinkButton(
    #[prop(into)] href: String,
    #[prop(optional)] emphasis: Emphasis,
    #[prop(optional)] small: bool,
    children: Content,
) -> impl IntoView {
    view! { <a class=classes(emphasis, small) href=href>{children.0}</a> }
}

/// A form that is nothing but its button.
#[component]
pub fn PostButton(
    #[prop(into)] action: String,
    #[prop(optional)] emphasis: Emphasis,
    #[prop(optional)] small: bool,
    children: Content,
) -> impl IntoView {
    view! { <Form action layout=Layout::Plain><Button emphasis small>{children.0}</Button></Form> }
}

/// A button that first unfolds a warning, since what it does cannot be undone. Its children are the warning.
#[component]
pub fn ConfirmedButton(#[prop(into)] action: String, label: &'static str, children: Content) -> impl IntoView {
    view! {
        <details class="confirm">
            <summary class="button small">{label}</summary>
            <Form action>
                <p>{children.0}</p>
                <Button emphasis=Emphasis::Danger>{format!("Yes, {}", label.to_lowercase())}</Button>
            </Form>
        </details>
    }
}
