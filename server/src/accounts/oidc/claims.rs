use serde_json::{Map, Value};
use weir_model::Role;

use crate::settings::OidcSettings;

#[derive(Clone, Debug, serde::Deserialize)]
pub struct Claims(pub Map<String, Value>);

impl Claims {
    /// The first of these claims that holds text.
    pub fn text(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.0.get(*name)?.as_str().filter(|text| !text.is_empty()))
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        self.0.get(name)?.as_f64()
    }

    /// One claim's text or texts. A name with dots is tried whole, and then as a path.
    pub fn list(&self, name: &str) -> Vec<&str> {
        let nested = || {
            let (first, rest) = name.split_once('.')?;
            rest.split('.').try_fold(self.0.get(first)?, |value, part| value.get(part))
        };
        match self.0.get(name).or_else(nested) {
            Some(Value::Array(values)) => values.iter().filter_map(Value::as_str).collect(),
            value => value.and_then(Value::as_str).into_iter().collect(),
        }
    }

    pub fn has_scope(&self, scope: &str) -> bool {
        self.list("scope")
            .into_iter()
            .chain(self.list("scp"))
            .flat_map(str::split_whitespace)
            .any(|granted| granted == scope)
    }

    pub fn role(&self, settings: &OidcSettings) -> Option<Role> {
        let is_unverified = settings.role_claim == "email" && self.0.get("email_verified") != Some(&Value::Bool(true));
        let held = if is_unverified { Vec::new() } else { self.list(&settings.role_claim) };
        let holds = |wanted: &str| !wanted.is_empty() && held.iter().any(|value| value.eq_ignore_ascii_case(wanted));
        let granted = settings.role_values.iter().find(|(_, values)| values.split(',').map(str::trim).any(holds));
        granted.map(|(role, _)| *role).or(settings.default_role)
    }
}
