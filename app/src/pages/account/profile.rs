use leptos::prelude::*;
use weir_model::{Credential, Issued, SignIn, User};

use super::entrance::new_password;
use crate::components::*;
use crate::{Context, Page, format, links};

pub struct Profile {
    pub user: User,
    pub recovery_codes_left: usize,
    pub tokens: Vec<Credential>,
    pub sign_ins: Vec<SignIn>,
    pub current_sign_in: String,
    /// A token that has just been made.
    pub issued: Option<Issued>,
}

pub(super) fn current_password() -> AnyView {
    view! { <Field label="Current password" name="current" kind="password" autocomplete="current-password" required=true/> }.into_any()
}

pub fn profile(context: &Context, profile: &Profile) -> Page {
    let user = &profile.user;
    let source = user.issuer.as_ref().map(|issuer| format!(", through {issuer}")).unwrap_or_default();
    let issued = profile
        .issued
        .as_ref()
        .map(|token| notice("good", ("Copy your token now. It is not shown again.", copyable(&token.secret))));
    let secrets = user.issuer.is_none().then(|| {
        let fields = views![current_password(), new_password("New password"), submit("Change password", "")];
        columns(views![
            panel("Password", padded(views![post_form("/account/password", "stack", fields)])),
            panel("Second factor", second_factor(profile))
        ])
    });
    Page::new("Profile")
        .fixed((
            heading(
                "Profile",
                format!("{}, {}{source}", user.email, user.role),
                views![link_button("/api-reference", "API reference", "")],
            ),
            issued,
        ))
        .fixed(secrets)
        .fixed(panel("Personal tokens", tokens(context, profile)))
        .fixed(sign_ins(profile))
}

fn second_factor(profile: &Profile) -> AnyView {
    if !profile.user.has_second_factor {
        let add = link_button("/account/second-factor", "Add a second factor", "primary");
        return padded(views![
            paragraph("Off. With it on, a guessed password is not enough to sign in."),
            row_of(views![add])
        ]);
    }
    let buttons = views![
        submit("New recovery codes", ""),
        view! { <button formaction="/account/second-factor/remove">"Turn off"</button> }
    ];
    padded(views![
        paragraph((
            badge("good", "On"),
            format!(" {} left.", format::count(profile.recovery_codes_left as i64, "recovery code"))
        )),
        post_form("/account/second-factor/recovery-codes", "stack", views![current_password(), row_of(buttons)]),
    ])
}

pub(crate) fn token_cells(token: &Credential, revoke: String) -> Vec<AnyView> {
    views![
        stacked(token.client.clone(), token.id.clone()),
        format!(
            "{}, {}",
            if token.mcp { "MCP" } else { "API" },
            if token.write { "read and write" } else { "read-only" }
        ),
        ago_or(token.last_used_at, "never"),
        ago_or(token.expires_at, "never"),
        confirmed_button(revoke, "Revoke", "It stops working at once."),
    ]
}

fn tokens(context: &Context, profile: &Profile) -> AnyView {
    let row = |token: &Credential| {
        (format!("t{}", token.id), token_cells(token, format!("/account/tokens/{}/revoke", token.id)))
    };
    let none =
        empty("No tokens", "A token lets a script use the API, or an assistant use MCP, with at most your own rights.");
    let posted = &context.posted;
    let options = |options: &[(&str, &str)]| {
        options.iter().map(|(value, label)| (value.to_string(), label.to_string())).collect()
    };
    let fields = views![
        view! { <Field label="Application" name="client" value=posted.text("client") required=true/> },
        select("For", "mcp", options(&[("", "The API"), ("true", "MCP")]), posted.text("mcp")),
        select("May", "write", options(&[("", "Read"), ("true", "Read and write")]), posted.text("write")),
        select(
            "Expires",
            "days",
            options(&[("90", "In 90 days"), ("365", "In a year"), ("", "Never")]),
            &posted.or("days", 90)
        ),
        profile.user.issuer.is_none().then(current_password),
        submit("Create token", ""),
    ];
    let list = table(
        &["Application", "Access", "~Last used", "~Expires", "#Actions"],
        profile.tokens.iter().map(row).collect(),
        none,
    );
    view! { {list}<footer>{post_form("/account/tokens", "inline", fields)}</footer> }.into_any()
}

fn sign_ins(profile: &Profile) -> AnyView {
    let row = |sign_in: &SignIn| {
        let end = match sign_in.id == profile.current_sign_in {
            true => badge("good", "This one"),
            false => post_button(links::with_query("/account/sign-ins/end", &[("id", &sign_in.id)]), "End", "small"),
        };
        let from = stacked(sign_in.address.clone(), format::shorten(&sign_in.user_agent, 100));
        (format!("s{}", sign_in.id), views![from, ago(sign_in.created_at), ago(sign_in.last_seen_at), end])
    };
    let list = table(
        &["From", "~Started", "Last seen", "#Actions"],
        profile.sign_ins.iter().map(row).collect(),
        ().into_any(),
    );
    view! { <Panel title="Sign-ins" aside=post_button("/account/sign-ins/end", "End all others", "small")>{list}</Panel> }.into_any()
}
