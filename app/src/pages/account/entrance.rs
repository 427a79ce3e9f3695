//! The pages that someone sees before they are signed in.

use leptos::prelude::*;

use crate::components::*;
use crate::{Page, Posted, links};

fn card(title: &'static str, lead: impl IntoAny, form: impl IntoAny) -> Page {
    Page::new(title).fixed(view! { <div class="panel padded">{heading(title, lead, vec![])}{form.into_any()}</div> })
}

pub(super) fn new_password(label: &'static str) -> AnyView {
    let hint = "At least 12 characters. A few unrelated words work well.";
    view! { <Field label=label name="password" kind="password" autocomplete="new-password" hint=hint required=true/> }
        .into_any()
}

fn email(posted: &Posted) -> AnyView {
    view! { <Field label="Email" name="email" value=posted.text("email") autocomplete="username" required=true autofocus=true/> }.into_any()
}

pub fn login(posted: &Posted, has_sso: bool, has_users: bool) -> Page {
    let return_to = posted.text("returnTo");
    let fields = views![
        hidden("returnTo", return_to),
        email(posted),
        view! { <Field label="Password" name="password" kind="password" autocomplete="current-password" required=true/> },
        submit("Sign in", "primary"),
        has_sso.then(|| link_button(
            links::with_query("/account/sso", &[("returnTo", return_to)]),
            "Use single sign-on",
            ""
        )),
    ];
    let lead =
        (!has_users).then_some("There is no account yet. Open the setup link that Weir printed when it started.");
    card("Sign in", lead, post_form("/account/login", "stack", fields))
}

pub fn code_prompt(posted: &Posted) -> Page {
    let field = view! { <Field label="Code" name="code" autocomplete="one-time-code" required=true autofocus=true/> };
    let form = post_form(
        "/account/code",
        "stack",
        views![hidden("returnTo", posted.text("returnTo")), field, submit("Verify", "primary")],
    );
    card("Second factor", "Enter the code from your authenticator app, or one of your recovery codes.", form)
}

pub fn setup(posted: &Posted) -> Page {
    let fields = views![
        hidden("token", posted.text("token")),
        email(posted),
        new_password("Password"),
        submit("Create account", "primary")
    ];
    card(
        "Welcome to Weir",
        "Create the first account. It will be an Owner.",
        post_form("/account/setup", "stack", fields),
    )
}

pub fn set_password(posted: &Posted, email: &str) -> Page {
    let fields =
        views![hidden("token", posted.text("token")), new_password("New password"), submit("Set password", "primary")];
    card("Choose a password", format!("For {email}."), post_form("/account/reset", "stack", fields))
}
