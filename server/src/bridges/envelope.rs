//! A payload is JSON, and a body may be anything. These turn one into the other and back, byte for byte.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use weir_model::{Header, MessageRef};

use super::broker::MAX_BODY;
use super::conventions::Origin;
use crate::queue::payload::{MAX_DEPTH, is_deeper_than};
use crate::secret;

const BOM: &str = "\u{feff}";

/// What is kept beside the payload.
#[derive(Serialize, Deserialize)]
pub(super) struct Envelope {
    #[serde(flatten)]
    pub origin: Origin,
    pub form: Form,
    pub wire: String,
    /// Shortened, and only for showing.
    pub headers: Vec<Header>,
}

/// How the payload stands for the body.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Form {
    Json,
    /// As .NET often writes it.
    JsonAfterBom,
    /// `{"text": "…"}`
    Text,
    /// `{"base64": "…"}`
    Bytes,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Wrapped {
    Text(String),
    Base64(String),
}

pub(super) struct Stored {
    pub form: Form,
    pub payload: String,
}

pub(super) fn to_payload(body: &[u8]) -> Stored {
    let wrapped = |wrapped: Wrapped| serde_json::json!(wrapped).to_string();
    if let Ok(text) = std::str::from_utf8(body) {
        let json = text.strip_prefix(BOM).unwrap_or(text);
        if !is_deeper_than(json, MAX_DEPTH) && serde_json::from_str::<IgnoredAny>(json).is_ok() {
            return Stored {
                form: if json.len() < text.len() { Form::JsonAfterBom } else { Form::Json },
                payload: json.to_owned(),
            };
        }
        if !text.contains(|c: char| c.is_control() && !c.is_whitespace()) {
            return Stored { form: Form::Text, payload: wrapped(Wrapped::Text(text.to_owned())) };
        }
    }
    Stored { form: Form::Bytes, payload: wrapped(Wrapped::Base64(BASE64_STANDARD.encode(body))) }
}

/// An edit may replace a wrapped body with plain JSON, as when it mends one that was not valid.
pub(super) fn to_body(form: Form, payload: String) -> Result<Vec<u8>, String> {
    let body = match (form, serde_json::from_str(&payload)) {
        (Form::JsonAfterBom, _) => format!("{BOM}{payload}").into(),
        (Form::Json, _) | (_, Err(_)) => payload.into(),
        (_, Ok(Wrapped::Text(text))) => text.into(),
        (_, Ok(Wrapped::Base64(text))) => BASE64_STANDARD.decode(text).map_err(|_| "Its edit is not valid base64.")?,
    };
    Some(body).filter(|body: &Vec<u8>| body.len() <= MAX_BODY + BOM.len()).ok_or("Its body is over 1 MiB.".into())
}

/// It covers the body and the queue, since frameworks copy headers onto the messages that a consumer sends on.
pub(super) fn mark(at: &MessageRef, body: &[u8], queue: &str) -> String {
    format!("{}/{}/{}/{}", at.event_id, at.message_id, digest(&[body]), digest(&[queue.as_bytes()]))
}

/// `queue` is where the letter failed, if it says.
pub(super) fn marked_attempt(header: &str, body: &[u8], queue: Option<&str>) -> Option<MessageRef> {
    let [event_id, message_id, of_body, of_queue] = Vec::from_iter(header.split('/'))[..] else { return None };
    let is_same = of_body == digest(&[body]) && queue.is_none_or(|queue| of_queue == digest(&[queue.as_bytes()]));
    is_same.then(|| MessageRef { event_id: event_id.to_owned(), message_id: message_id.to_owned() })
}

/// 32 hex digits.
pub(super) fn digest(parts: &[&[u8]]) -> String {
    let mut hash = secret::hash_all(parts);
    hash.truncate(32);
    hash
}

#[test]
fn any_body_comes_back_byte_for_byte_from_a_payload_that_is_json() {
    let deep = "[".repeat(70) + &"]".repeat(70);
    let pieces: [&[u8]; 14] = [
        b"{\"text\": \"a\"}",
        b"{\"base64\":\"AA==\"}",
        b" ",
        b"\n",
        b"1.10",
        b"\"",
        b"\\u0000",
        b"\0",
        b"\xff",
        BOM.as_bytes(),
        b"<a/>",
        b"null",
        "é".as_bytes(),
        deep.as_bytes(),
    ];
    let mut random = fastrand::Rng::with_seed(22);
    for _ in 0..5_000 {
        let body = Vec::from_iter((0..random.usize(..4)).flat_map(|_| pieces[random.usize(..pieces.len())]).copied());
        let Stored { form, payload } = to_payload(&body);
        assert!(serde_json::from_str::<serde_json::Value>(&payload).is_ok(), "{payload}");
        assert_eq!(to_body(form, payload), Ok(body));
    }
}
