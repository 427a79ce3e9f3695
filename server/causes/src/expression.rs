//! Built-in regular expressions. The engine has no backtracking, so each costs time in proportion to its text.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A unit test compiles each one, so `None` is never seen.
pub(crate) struct Expression(pub LazyLock<Option<Regex>>);

/// Declares each from its parts. `\b` and `\w` are ASCII in them, which is quicker, and makes `商品123` two words.
macro_rules! expressions {
    ($($(#[$doc:meta])* $name:ident = $($part:literal)+;)+) => {
        $(
            $(#[$doc])*
            static $name: $crate::expression::Expression =
                $crate::expression::Expression(std::sync::LazyLock::new(|| $crate::expression::compile(concat!($($part),+))));
        )+

        #[test]
        fn every_expression_compiles() {
            $(assert!($name.0.is_some(), stringify!($name));)+
        }
    };
}

pub(crate) use expressions;

pub(crate) fn compile(source: &str) -> Option<Regex> {
    Regex::new(&source.replace(r"\b", r"(?-u:\b)").replace(r"\B", r"(?-u:\B)").replace(r"\w", "[0-9A-Za-z_]")).ok()
}

impl Expression {
    pub fn matches(&self, text: &str) -> bool {
        self.0.as_ref().is_some_and(|regex| regex.is_match(text))
    }

    pub fn captures<'t>(&self, text: &'t str) -> Option<Captures<'t>> {
        self.0.as_ref()?.captures(text)
    }

    pub fn all<'t>(&self, text: &'t str) -> impl Iterator<Item = Captures<'t>> {
        self.0.iter().flat_map(move |regex| regex.captures_iter(text))
    }

    /// All of the text, if there is no match.
    pub fn before<'t>(&self, text: &'t str) -> &'t str {
        self.0.as_ref().and_then(|regex| regex.find(text)).map_or(text, |found| &text[..found.start()])
    }

    pub fn replace(&self, text: &str, with: impl FnMut(&Captures<'_>) -> String) -> String {
        self.0.as_ref().map_or_else(|| text.to_owned(), |regex| regex.replace_all(text, with).into_owned())
    }
}

/// Empty if it took no part in the match.
pub(crate) fn group<'t>(found: &Captures<'t>, name: &str) -> &'t str {
    found.name(name).map_or("", |part| part.as_str())
}

/// For an expression whose alternatives each have one group.
pub(crate) fn any_group<'t>(found: &Captures<'t>) -> &'t str {
    found.iter().skip(1).flatten().next().map_or("", |part| part.as_str())
}
