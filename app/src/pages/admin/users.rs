use leptos::prelude::*;
use weir_model::{Credential, Role, User};

use crate::components::*;
use crate::pages::account::token_cells;
use crate::{Context, Page, format};

fn roles() -> Vec<(String, String)> {
    Role::ALL.iter().map(|role| (role.to_string(), format::words(role.as_str()))).collect()
}

/// `link` is a one-time link that has just been made.
pub fn page(context: &Context, users: &[User], tokens: &[Credential], link: Option<&str>) -> Page {
    let posted = &context.posted;
    let link = link.map(|link| {
        notice("good", ("Send them this link. It works once, for 24 hours, and is not shown again.", copyable(link)))
    });
    let invite = views![
        view! { <Field label="Email" name="email" kind="email" value=posted.text("email") required=true/> },
        select("Role", "role", roles(), posted.text("role")),
        submit("Invite", "primary"),
    ];
    let rows = users.iter().map(|user| (format!("u{}", user.id), user_cells(user))).collect();
    let list = flowing(table(&["User", "Role", "State", "~Last sign-in", "#Actions"], rows, ().into_any()));

    let token_row = |token: &Credential| {
        let holder = users.iter().find(|user| Some(&user.id) == token.user_id.as_ref()).map(|user| user.email.clone());
        let cells = token_cells(token, format!("/admin/tokens/{}/revoke", token.id));
        (format!("t{}", token.id), [holder.into_any()].into_iter().chain(cells).collect())
    };
    let names = &["User", "Application", "~Access", "~Last used", "~Expires", "#Actions"];
    let no_tokens = empty("No tokens", "People create them on their own profile page.");
    let lead = "A Reader looks. A Contributor also resubmits, skips, reports, classifies and pauses. An Owner also administers.";
    Page::new("Users")
        .fixed((heading("Users", lead, vec![]), link))
        .fixed(view! { <section class="panel">{list}<footer>{post_form("/admin/users", "inline", invite)}</footer></section> })
        .fixed(panel("Personal tokens", flowing(table(names, tokens.iter().map(token_row).collect(), no_tokens))))
}

fn user_cells(user: &User) -> Vec<AnyView> {
    let action = |name: &str| format!("/admin/users/{}/{name}", user.id);
    let (is_locked, is_local) = (user.locked_until.is_some(), user.issuer.is_none());
    let state = match user {
        User { disabled: true, .. } => badge("plain", "Disabled"),
        _ if is_locked => badge("bad", "Locked"),
        User { has_password: false, issuer: None, .. } => badge("info", "Invited"),
        _ => badge("good", "Active"),
    };
    let proof = match user {
        User { issuer: Some(_), .. } => "Single sign-on",
        User { has_second_factor: true, .. } => "Password and second factor",
        _ => "Password",
    };
    // The provider sets an external user's role at each sign-in.
    let role = match is_local {
        true => {
            let choice = select(format!("Role of {}", user.email), "role", roles(), user.role.as_str());
            post_form(action("role"), "inline bare", views![choice, submit("Save", "small")])
        }
        false => format::words(user.role.as_str()).into_any(),
    };
    let actions = views![
        is_locked.then(|| post_button(action("unlock"), "Unlock", "small")),
        is_local.then(|| post_button(action("link"), "Password link", "small")),
        user.has_second_factor.then(|| confirmed_button(
            action("reset-second-factor"),
            "Reset factor",
            "Their password alone will sign them in."
        )),
        if user.disabled {
            post_button(action("enable"), "Enable", "small")
        } else {
            post_button(action("disable"), "Disable", "small")
        },
    ];
    views![stacked(user.email.clone(), proof), role, state, ago_or(user.last_sign_in_at, "never"), row_of(actions)]
}
