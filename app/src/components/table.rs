//! A table is written as one row. Each cell names its column, so the head cannot drift from the body.

use std::sync::mpsc::{Sender, channel};

use leptos::prelude::*;

use super::{Content, within};

/// What stands in for a table that has no rows. Its children say what would put some there.
#[slot]
pub struct Empty {
    title: &'static str,
    children: Content,
}

/// The cells of the first row send theirs to the table.
#[derive(Clone, Copy)]
struct Column {
    name: &'static str,
    class: Option<&'static str>,
}

#[component]
pub fn Table<'a, T: 'a, F, V>(
    rows: &'a [T],
    /// For a table whose columns cannot be left out on a phone. There, each row's cells flow like words.
    #[prop(optional)]
    flowing: bool,
    #[prop(optional)] empty: Option<Empty>,
    children: F,
) -> AnyView
where
    F: Fn(&'a T) -> V,
    V: IntoAny,
{
    table(&mut rows.iter().map(|row| children(row).into_any()), flowing, empty)
}

/// Apart from [`Table`], so that it is compiled once.
fn table(rows: &mut dyn Iterator<Item = AnyView>, flowing: bool, empty: Option<Empty>) -> AnyView {
    let (sender, columns) = channel::<Column>();
    let Some(first) = within(sender, || rows.next()) else {
        let empty = empty.map(|it| view! { <div class="empty"><b>{it.title}</b><p>{it.children.0}</p></div> });
        return empty.into_any();
    };
    let head = columns.try_iter().map(|column| view! { <th scope="col" class=column.class>{column.name}</th> });
    view! {
        <div class="table" class:flowing=flowing tabindex="0">
            <table>
                <thead><tr>{head.collect_view()}</tr></thead>
                <tbody>{first}{rows.collect_view()}</tbody>
            </table>
        </div>
    }
    .into_any()
}

#[component]
pub fn Row(
    /// A live update recognises the row by it.
    id: String,
    children: Content,
) -> impl IntoView {
    view! { <tr id=id>{children.0}</tr> }
}

#[component]
pub fn Cell(
    column: &'static str,
    /// Set against the right edge, as numbers are.
    #[prop(optional)]
    right: bool,
    /// Left out on a phone.
    #[prop(optional)]
    wide_only: bool,
    children: Content,
) -> impl IntoView {
    let class = match (wide_only, right) {
        (true, true) => Some("wide-only right"),
        (true, false) => Some("wide-only"),
        (false, true) => Some("right"),
        (false, false) => None,
    };
    with_context(|head: &Sender<Column>| head.send(Column { name: column, class }).ok());
    view! { <td class=class>{children.0}</td> }
}
