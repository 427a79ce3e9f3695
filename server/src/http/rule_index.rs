//! Finds a request's rule without axum's router, so that a refusal costs no more than this. It is made from the
//! route table, with the matcher that axum uses. No right depends on it: each route's own layers check those.

use axum::http::Method;

use super::Rule;
use crate::error::{Error, Result};

#[derive(Default)]
pub struct RuleIndex(matchit::Router<PathRules>);

struct PathRules {
    by_method: Vec<&'static Rule>,
    otherwise: &'static Rule,
}

impl RuleIndex {
    pub fn insert(&mut self, path: &str, by_method: Vec<&'static Rule>) -> Result<()> {
        self.0.insert(path, PathRules { by_method, otherwise: Rule::unmatched(path) }).map_err(Error::internal)
    }

    /// `None` for a file that we do not have.
    pub fn find(&self, method: &Method, path: &str) -> Option<&'static Rule> {
        let Ok(matchit::Match { value: rules, .. }) = self.0.at(path) else {
            let name = path.rsplit('/').next().unwrap_or_default();
            let has_extension = name.rsplit_once('.').is_some_and(|(_, extension)| !extension.is_empty());
            return (!has_extension).then(|| Rule::unmatched("/"));
        };
        let method = if method == Method::HEAD { &Method::GET } else { method };
        Some(rules.by_method.iter().find(|rule| rule.method == method).unwrap_or(&rules.otherwise))
    }
}
