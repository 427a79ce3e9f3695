//! JSON that is kept exactly as it was written.

use std::borrow::Cow;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::{Error, Kind, Result};

const MAX_BYTES: usize = 1 << 20;
pub const MAX_DEPTH: usize = 64;

/// A string that holds JSON, or an object or array taken as written.
#[derive(Clone, Debug)]
pub struct JsonText(pub String);

impl<'de> Deserialize<'de> for JsonText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        match raw.get().as_bytes().first() {
            Some(b'"') => serde_json::from_str(raw.get()).map(Self).map_err(D::Error::custom),
            Some(b'{' | b'[') => Ok(Self(Box::<str>::from(raw).into())),
            _ => Err(D::Error::custom("expected a string that holds JSON, an object or an array")),
        }
    }
}

impl schemars::JsonSchema for JsonText {
    fn schema_name() -> Cow<'static, str> {
        "JsonText".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let description = "A string that holds JSON, or an object or array, which is taken as written.";
        schemars::json_schema!({"type": ["string", "object", "array"], "description": description})
    }
}

/// `field` names the text in errors.
pub(super) fn parse(field: &str, text: &str) -> Result<Value> {
    if text.len() > MAX_BYTES {
        let detail = format!(
            "{field} is {} bytes, and too large: the limit is 1 MiB. Send a reference to large data.",
            text.len()
        );
        return Err(Error::new(Kind::TooLarge, "payload_too_large", detail));
    }
    if is_deeper_than(text, MAX_DEPTH) {
        return Err(Error::invalid(
            "nested_too_deep",
            format!("{field} is nested more than {MAX_DEPTH} levels deep. Flatten it."),
        ));
    }
    serde_json::from_str(text)
        .map_err(|error| Error::invalid("invalid_json", format!("{field} is not valid JSON: {error}.")))
}

pub fn is_deeper_than(json: &str, limit: usize) -> bool {
    // Most texts have fewer brackets than that in all, and counting them is far quicker than following strings.
    let brackets =
        |piece: &[u8]| usize::from(piece.iter().map(|byte| u8::from(matches!(byte, b'{' | b'['))).sum::<u8>());
    json.as_bytes().chunks(128).map(brackets).sum::<usize>() > limit && depth(json) > limit
}

fn depth(json: &str) -> usize {
    let mut depth = 0_usize;
    let mut deepest = 0;
    let mut rest = json.as_bytes();
    while let [byte, after @ ..] = rest {
        rest = after;
        match byte {
            b'"' => rest = after_string(rest),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// `rest` begins inside a string.
fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        match &rest[at..] {
            [b'\\', _, after @ ..] => rest = after,
            [_, after @ ..] => return after,
            [] => break,
        }
    }
    &[]
}

#[cfg(test)]
mod tests {
    use super::depth;

    #[test]
    fn brackets_in_strings_add_no_depth() {
        assert_eq!(depth(r#"[{"a": "[[[", "b": "\"[[[", "c": "\\", "d": [1]}]"#), 3);
    }

    #[test]
    fn a_text_may_end_inside_a_string() {
        assert_eq!([depth(r#"["[["#), depth(r#"["\"#)], [1, 1]);
    }
}
