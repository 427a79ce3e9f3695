//! The document around every page.

use leptos::prelude::*;
use weir_model::Role;

use crate::Page;
use crate::components::notice;

#[derive(Clone, Debug)]
pub struct Viewer {
    pub email: String,
    pub role: Role,
}

#[derive(Clone, Debug, Default)]
pub struct Shell {
    /// Without one, the page stands alone, as the sign-in page does.
    pub viewer: Option<Viewer>,
    /// The path and query that this page's circuit asks for.
    pub address: String,
    pub search: String,
    /// What has just been done.
    pub done: Option<&'static str>,
    pub error: Option<String>,
    /// Changes with the static files, so that browsers can keep them for good.
    pub assets_version: &'static str,
}

/// Each link's path, label and icon, and the other paths that belong to it.
type Links = &'static [(&'static str, &'static str, &'static str, &'static str)];

const OPERATE: Links = &[
    ("/", "Overview", "M2 8h3l2-5 2 10 2-5h3", "/?"),
    ("/failures", "Failures", "M8 2.5 14 13H2zM8 7v2.5M8 11.2v.1", "/jobs"),
    ("/messages", "Messages", "M2.5 4h11v8h-11zM2.5 4.5 8 9l5.5-4.5", "/sessions"),
    ("/endpoints", "Endpoints", "M2.5 3h11v4h-11zM2.5 9h11v4h-11zM5 5h.1M5 11h.1", "/endpoints"),
    ("/event-types", "Event types", "M6 3H5v4L3.5 8 5 9v4h1M10 3h1v4l1.5 1L11 9v4h-1", "/event-types"),
    ("/audit", "Audit", "M4 2.5h8v11H4zM6.5 6h3M6.5 9h3", "/audit"),
];
const SETTINGS: Links = &[
    ("/admin/agents", "Agents", "M6 2v3M10 2v3M4 5h8v3a4 4 0 0 1-8 0zM8 12v2", "/admin/agents"),
    ("/admin/users", "Users", "M8 8a2.5 2.5 0 1 0 0-5 2.5 2.5 0 0 0 0 5M3 13.5c1-4 9-4 10 0", "/admin/users"),
    ("/admin/security", "Security", "M8 2 3 4v4c0 3 2 5 5 6 3-1 5-3 5-6V4z", "/admin/security"),
    ("/admin/mcp", "MCP access", "M8 2l1.5 4.5L14 8l-4.5 1.5L8 14l-1.5-4.5L2 8l4.5-1.5z", "/admin/mcp"),
];

pub fn document(shell: Shell, page: Page) -> AnyView {
    let asset = |name: &str| format!("/static/{name}?v={}", shell.assets_version);
    let (title, is_live) = (format!("{} · Weir", page.title), page.is_live());
    let parts = page.parts.into_iter().map(|(id, view)| view! { <div id=id class="part">{view}</div> }).collect_view();
    let notices = (shell.done.map(|done| notice("good", done)), shell.error.clone().map(|error| notice("bad", error)));
    let brand =
        view! { <a class="brand" href="/"><img src=asset("icon.svg") alt="" width="22" height="22"/>"Weir"</a> }
            .into_any();
    let body = match &shell.viewer {
        Some(viewer) => view! {
            <body class="console" data-page=is_live.then(|| shell.address.clone())>
                <a class="skip" href="#main">"Skip to content"</a>
                {sidebar(brand, viewer, &shell.address)}
                {top_bar(&shell.search)}
                <main id="main" tabindex="-1">{notices}{parts}</main>
            </body>
        }
        .into_any(),
        None => view! { <body class="alone"><main>{brand}{notices}{parts}</main></body> }.into_any(),
    };
    view! {
        <!DOCTYPE html>
        <html lang="en">
            <head>
                <meta charset="utf-8"/>
                <meta name="viewport" content="width=device-width, initial-scale=1"/>
                <title>{title}</title>
                <link rel="icon" href=asset("icon.svg")/>
                <link rel="stylesheet" href=asset("weir.css")/>
                <script defer src=asset("idiomorph.js")></script>
                <script defer src=asset("weir.js")></script>
            </head>
            {body}
        </html>
    }
    .into_any()
}

fn sidebar(brand: AnyView, viewer: &Viewer, address: &str) -> AnyView {
    let links = |links: Links| {
        let link = |&(path, label, icon, also): &(&'static str, &'static str, &'static str, &'static str)| {
            let is_here = address == path || address.starts_with(also) || path != "/" && address.starts_with(path);
            view! {
                <a href=path aria-current=is_here.then_some("page")>
                    <svg viewBox="0 0 16 16" aria-hidden="true"><path d=icon/></svg>
                    {label}
                </a>
            }
        };
        links.iter().map(link).collect_view()
    };
    view! {
        <aside class="sidebar">
            {brand}
            <nav aria-label="Sections">
                {links(OPERATE)}
                {(viewer.role == Role::Owner).then(|| view! { <span class="nav-heading">"Settings"</span>{links(SETTINGS)} })}
            </nav>
            <div class="viewer">
                <a href="/account/profile" title="Your profile"><b>{viewer.email.clone()}</b><small>{viewer.role.as_str()}</small></a>
                <form method="post" action="/account/logout"><button class="quiet">"Sign out"</button></form>
            </div>
        </aside>
    }
    .into_any()
}

fn top_bar(search: &str) -> AnyView {
    view! {
        <header class="top">
            <form role="search" action="/messages">
                <input id="search" type="search" name="q" value=search.to_owned() maxlength="500" aria-label="Search messages"
                    placeholder="Search ids, payloads and errors"/>
                <kbd aria-hidden="true">"/"</kbd>
            </form>
            <span id="circuit" class="circuit" role="status" hidden></span>
        </header>
    }
    .into_any()
}
