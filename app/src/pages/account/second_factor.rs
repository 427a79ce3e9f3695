use leptos::prelude::*;

use super::profile::current_password;
use crate::Page;
use crate::components::*;

/// `modules` are the QR code's rows, with true for a dark square.
pub fn enrol(key: &str, modules: &[Vec<bool>], is_required: bool) -> Page {
    let squares = modules.iter().enumerate().flat_map(|(y, row)| {
        row.iter().enumerate().filter(|(_, dark)| **dark).map(move |(x, _)| format!("M{x} {y}h1v1h-1z"))
    });
    let qr = view! {
        <svg class="qr" viewBox=format!("-4 -4 {0} {0}", modules.len() + 8) role="img" aria-label="QR code for an authenticator app">
            <path d=String::from_iter(squares)/>
        </svg>
    };
    let fields = views![
        view! { <Field label="Code from the app" name="code" autocomplete="one-time-code" required=true/> },
        current_password(),
        submit("Turn on", "primary"),
    ];
    let lead = if is_required {
        "An Owner requires one of everyone, so this comes first."
    } else {
        "Signing in will also ask for a code."
    };
    Page::new("Add a second factor").fixed(heading("Add a second factor", lead, vec![])).fixed(columns(views![
        panel(
            "1. Scan this with an authenticator app",
            padded(views![qr, paragraph("Or type this key:"), copyable(key)])
        ),
        panel("2. Confirm", padded(views![post_form("/account/second-factor", "stack", fields)])),
    ]))
}

pub fn recovery_codes(codes: &[String]) -> Page {
    let lead = "Each signs you in once if you lose your device. Store them now: they are not shown again.";
    Page::new("Recovery codes")
        .fixed(heading(
            "Recovery codes",
            lead,
            views![link_button("/account/profile", "I have stored them", "primary")],
        ))
        .fixed(copyable(codes.join("\n")))
}
