//! Finds a request's rule before any handler is involved, so that a refusal costs no more than this.
//! It is axum's own matcher over the same paths, so both pick the same route.

use axum::http::Method;

use crate::error::{Error, Result};
use crate::web::Access;
use crate::web::route::{Class, Rule};

static UNKNOWN_PAGE: Rule = unmatched(Class::Browser);
static UNKNOWN_API: Rule = unmatched(Class::Api);
static UNKNOWN_HUB: Rule = unmatched(Class::Hub);

/// For a request that no route takes. It is never exempt, and its body is never read.
const fn unmatched(class: Class) -> Rule {
    let (method, path, access) = (Method::GET, "unmatched", Access::Public);
    Rule { class, method, path, policy: None, access, max_body: 0, signs_in: false }
}

/// For each path, a rule for each of its methods, and one for any other method.
#[derive(Default)]
pub struct Rules(matchit::Router<(Vec<Rule>, &'static Rule)>);

impl Rules {
    pub fn insert(&mut self, path: &str, rules: Vec<Rule>) -> Result<()> {
        let otherwise = match path.split('/').nth(1) {
            Some("api" | "mcp" | "metrics") => &UNKNOWN_API,
            Some("hubs") => &UNKNOWN_HUB,
            _ => &UNKNOWN_PAGE,
        };
        self.0.insert(path, (rules, otherwise)).map_err(Error::internal)
    }

    /// `None` for a file that we do not have.
    pub(super) fn find(&self, method: &Method, path: &str) -> Option<&Rule> {
        let Ok(matchit::Match { value: (rules, otherwise), .. }) = self.0.at(path) else {
            let name = path.rsplit('/').next().unwrap_or_default();
            let has_extension = name.rsplit_once('.').is_some_and(|(_, extension)| !extension.is_empty());
            return (!has_extension).then_some(&UNKNOWN_PAGE);
        };
        let method = if method == Method::HEAD { &Method::GET } else { method };
        Some(rules.iter().find(|rule| rule.method == method).unwrap_or(otherwise))
    }

    /// The decoded segment of `path` that its route calls `name`.
    pub(super) fn parameter(&self, path: &str, name: &str) -> Option<String> {
        let segment = self.0.at(path).ok()?.params.get(name)?;
        Some(percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned())
    }
}
