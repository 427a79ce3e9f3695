use leptos::prelude::*;
use weir_model::{Action, Role, Timestamp};

/// A stack of parts, some of which a circuit keeps up to date.
pub struct Page {
    pub(crate) title: String,
    pub(crate) parts: Vec<(Option<&'static str>, AnyView)>,
}

/// A live part as a circuit sends it.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Region {
    pub id: String,
    pub html: String,
}

impl Page {
    pub(crate) fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), parts: Vec::new() }
    }

    pub(crate) fn fixed(mut self, view: impl IntoAny) -> Self {
        self.parts.push((None, view.into_any()));
        self
    }

    pub(crate) fn live(mut self, id: &'static str, view: impl IntoAny) -> Self {
        self.parts.push((Some(id), view.into_any()));
        self
    }

    pub(crate) fn is_live(&self) -> bool {
        self.parts.iter().any(|(id, _)| id.is_some())
    }

    pub fn into_regions(self) -> Vec<Region> {
        let render = |(id, view): (Option<&str>, AnyView)| Some(Region { id: id?.to_owned(), html: view.to_html() });
        Owner::new().with(|| self.parts.into_iter().filter_map(render).collect())
    }
}

/// What any page may need besides its own data. It names no user, so that circuits can share a render.
#[derive(Clone, Debug)]
pub struct Context {
    pub role: Role,
    pub now: Timestamp,
    pub posted: Posted,
}

impl Context {
    pub(crate) fn may(&self, action: Action) -> bool {
        self.role >= action.role()
    }
}

/// The fields of a form that was sent, so that an error loses nothing that was typed.
#[derive(Clone, Debug, Default)]
pub struct Posted(pub Vec<(String, String)>);

impl Posted {
    /// Empty if the field is missing.
    pub fn text(&self, name: &str) -> &str {
        self.0.iter().find(|(field, _)| field == name).map_or("", |(_, value)| value)
    }

    pub fn has(&self, name: &str) -> bool {
        !self.text(name).is_empty()
    }

    pub(crate) fn or(&self, name: &str, default: impl ToString) -> String {
        if self.0.iter().any(|(field, _)| field == name) { self.text(name).to_owned() } else { default.to_string() }
    }
}
