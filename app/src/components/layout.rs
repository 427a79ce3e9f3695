use leptos::prelude::*;

pub fn heading(title: impl Into<String>, lead: impl IntoAny, actions: Vec<AnyView>) -> AnyView {
    view! {
        <div class="heading">
            <div><h1>{title.into()}</h1><p>{lead.into_any()}</p></div>
            <div class="actions">{actions}</div>
        </div>
    }
    .into_any()
}

#[component]
pub fn Panel(
    #[prop(into)] title: String,
    /// Shown at the far end of the title.
    #[prop(optional)]
    aside: Option<AnyView>,
    children: Children,
) -> impl IntoView {
    view! { <section class="panel"><header><h2>{title}</h2>{aside}</header>{children()}</section> }.into_any()
}

pub fn panel(title: impl Into<String>, content: impl IntoAny) -> AnyView {
    let content = content.into_any();
    view! { <Panel title=title.into()>{content}</Panel> }.into_any()
}

/// Content that is not a table, with room around it.
pub fn padded(content: Vec<AnyView>) -> AnyView {
    view! { <div class="padded">{content}</div> }.into_any()
}

pub fn columns(content: Vec<AnyView>) -> AnyView {
    view! { <div class="columns">{content}</div> }.into_any()
}

pub fn row_of(content: Vec<AnyView>) -> AnyView {
    view! { <div class="actions">{content}</div> }.into_any()
}

pub fn paragraph(content: impl IntoAny) -> AnyView {
    view! { <p>{content.into_any()}</p> }.into_any()
}

pub fn notice(tone: &str, content: impl IntoAny) -> AnyView {
    let role = (tone == "bad").then_some("alert");
    view! { <div class=format!("notice {tone}") role=role>{content.into_any()}</div> }.into_any()
}

pub fn empty(title: &'static str, help: impl IntoAny) -> AnyView {
    view! { <div class="empty"><b>{title}</b><p>{help.into_any()}</p></div> }.into_any()
}

pub fn facts(facts: Vec<(&'static str, AnyView)>) -> AnyView {
    let facts = facts.into_iter().map(|(name, value)| view! { <div><dt>{name}</dt><dd>{value}</dd></div> });
    view! { <dl class="facts">{facts.collect_view()}</dl> }.into_any()
}

/// Large figures. Each has a label, a value, the tone that it takes when it is not 0, and a link.
pub fn stats(stats: Vec<(&'static str, i64, &'static str, Option<String>)>) -> AnyView {
    let stats = stats.into_iter().map(|(label, value, tone, href)| {
        let tone = if value > 0 { tone } else { "" };
        view! { <a class="stat" href=href><span>{label}</span><b class=tone>{crate::format::number(value)}</b></a> }
    });
    view! { <div class="stats">{stats.collect_view()}</div> }.into_any()
}

/// A column whose name starts with `#` holds numbers, and one that starts with `~` is left out on a phone.
/// Each row has an id, by which a live update recognises it.
pub fn table(names: &'static [&'static str], rows: Vec<(String, Vec<AnyView>)>, when_empty: AnyView) -> AnyView {
    if rows.is_empty() {
        return when_empty;
    }
    let class = |name: &str| match (name.starts_with('~'), name.contains('#')) {
        (true, true) => Some("wide n"),
        (true, false) => Some("wide"),
        (false, true) => Some("n"),
        (false, false) => None,
    };
    let head =
        names.iter().map(|name| view! { <th scope="col" class=class(name)>{name.trim_start_matches(['~', '#'])}</th> });
    let rows = rows.into_iter().map(|(id, cells)| {
        let cells = names.iter().zip(cells).map(|(name, cell)| view! { <td class=class(name)>{cell}</td> });
        view! { <tr id=id>{cells.collect_view()}</tr> }
    });
    view! {
        <div class="table" tabindex="0"><table><thead><tr>{head.collect_view()}</tr></thead><tbody>{rows.collect_view()}</tbody></table></div>
    }
    .into_any()
}

/// For a table whose columns cannot be left out on a phone. There, each row's cells flow like words.
pub fn flowing(table: AnyView) -> AnyView {
    view! { <div class="flowing">{table}</div> }.into_any()
}

pub fn next_page(href: Option<String>) -> AnyView {
    href.map(|href| view! { <footer><a class="button" rel="next" href=href>"Next page"</a></footer> }).into_any()
}
