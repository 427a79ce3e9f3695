//! A schema's `pattern`s, within bounds of memory and of time.
//!
//! The library compiles each into an automaton, in which a counted repeat of a Unicode class takes megabytes, and it
//! has no deadline. So each pattern gets a small validator of its own, which is run against a clock.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Keyword, PatternOptions, ValidationError, ValidationOptions, Validator};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(2);
/// The most that an automaton may take, and its cache.
pub(super) const AUTOMATON_BYTES: usize = 128 * 1024;

thread_local! {
    /// The library gives a keyword no way to be told of the check that it is part of.
    static CHECK: Cell<Check> = const { Cell::new(Check { spent: Duration::ZERO, has_given_up: false }) };
}

#[derive(Clone, Copy)]
struct Check {
    spent: Duration,
    has_given_up: bool,
}

/// A check's patterns ran out of time or of steps, so its verdict means nothing.
pub(super) struct TooSlow;

/// The patterns of one schema, each compiled once.
#[derive(Clone, Default)]
pub(super) struct Patterns(Arc<Mutex<HashMap<String, Pattern>>>);

#[derive(Clone)]
pub(super) struct Pattern {
    text: Arc<str>,
    validator: Arc<Validator>,
}

impl Patterns {
    /// Takes over the `pattern` keyword.
    pub fn install<'a>(&self, options: ValidationOptions<'a>) -> ValidationOptions<'a> {
        let patterns = self.clone();
        options.with_keyword("pattern", move |_, value, _| {
            let pattern = value.as_str().and_then(|text| patterns.compile(text));
            let pattern =
                pattern.ok_or_else(|| ValidationError::custom(format!("{value} is not a regular expression")))?;
            Ok(Box::new(pattern))
        })
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    fn compile(&self, text: &str) -> Option<Pattern> {
        if let Some(known) = self.0.lock().get(text) {
            return Some(known.clone());
        }
        let build = |pattern: &str, size_limit| {
            let limits = PatternOptions::fancy_regex().size_limit(size_limit).dfa_size_limit(AUTOMATON_BYTES);
            jsonschema::options().offline().with_pattern_options(limits).build(&json!({"pattern": pattern})).ok()
        };
        // A look-around that always holds makes the engine backtrack instead, and count repeats rather than copy them.
        // The pattern is checked alone first, so that a stray bracket cannot pair with ours.
        let validator = match build(text, AUTOMATON_BYTES) {
            Some(validator) => validator,
            None if is_regular_expression(text) => build(&format!("(?:{text})(?![^\\s\\S])"), 8 * AUTOMATON_BYTES)?,
            None => return None,
        };
        let pattern = Pattern { text: text.into(), validator: Arc::new(validator) };
        self.0.lock().insert(text.to_owned(), pattern.clone());
        Some(pattern)
    }

    /// The keys of every `patternProperties` in the schema that may backtrack. The library matches those itself.
    pub fn of_property_names(&self, schema: &Value) -> Vec<Pattern> {
        let mut found = Vec::new();
        visit_fields(schema, &mut |name, value| {
            if name == "patternProperties"
                && let Some(by_pattern) = value.as_object()
            {
                found
                    .extend(by_pattern.keys().filter(|text| may_backtrack(text)).filter_map(|text| self.compile(text)));
            }
        });
        found
    }
}

fn is_regular_expression(text: &str) -> bool {
    let validator = jsonschema::options().should_validate_formats(true).build(&json!({"format": "regex"}));
    validator.is_ok_and(|validator| validator.is_valid(&json!(text)))
}

/// Whether it may have a look-around or a back-reference.
fn may_backtrack(pattern: &str) -> bool {
    let mut escaped = pattern.split('\\').skip(1).filter_map(|rest| rest.chars().next());
    ["(?=", "(?!", "(?<"].iter().any(|mark| pattern.contains(mark)) || escaped.any(|c| c.is_ascii_digit())
}

fn visit_fields(value: &Value, visit: &mut impl FnMut(&str, &Value)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| visit_fields(item, visit)),
        Value::Object(fields) => {
            for (name, field) in fields {
                visit(name, field);
                visit_fields(field, visit);
            }
        }
        _ => {}
    }
}

/// Runs one check of a payload against the clock.
pub(super) fn within_time<T>(check: impl FnOnce() -> T) -> Result<T, TooSlow> {
    CHECK.set(Check { spent: Duration::ZERO, has_given_up: false });
    let verdict = check();
    if CHECK.get().has_given_up { Err(TooSlow) } else { Ok(verdict) }
}

/// Tries the patterns on all of the payload's names, to learn whether the library can be left to do the same.
pub(super) fn rehearse(patterns: &[Pattern], payload: &Value) -> Result<(), TooSlow> {
    if patterns.is_empty() {
        return Ok(());
    }
    within_time(|| {
        visit_fields(payload, &mut |name, _| {
            for pattern in patterns {
                pattern.matches(&name.into());
            }
        });
    })
}

impl Pattern {
    fn matches(&self, instance: &Value) -> bool {
        let mut check = CHECK.get();
        if check.has_given_up || !instance.is_string() {
            return true;
        }
        let began = Instant::now();
        let outcome = self.validator.validate(instance);
        check.spent += began.elapsed();
        let is_undecided =
            outcome.as_ref().is_err_and(|error| !matches!(error.kind(), ValidationErrorKind::Pattern { .. }));
        check.has_given_up = is_undecided || check.spent > TIME_LIMIT;
        CHECK.set(check);
        outcome.is_ok()
    }
}

impl<'i> Keyword<'i> for Pattern {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        match self.matches(instance) {
            true => Ok(()),
            false => Err(ValidationError::custom(format!("value does not match \"{}\"", self.text))),
        }
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        self.matches(instance)
    }
}
