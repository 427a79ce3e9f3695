//! A message's properties and headers: as Weir shows them, and as they go back. It is pure.

use std::collections::BTreeMap;

use amq_protocol::protocol::basic::{AMQPProperties, parse_properties};
use amq_protocol::types::{AMQPValue, FieldTable, ShortString};
use base64::prelude::{BASE64_STANDARD, Engine};
use weir_model::{Header, Timestamp};

use crate::bridges::broker::{Death, Identity, Letter, MARK};
use crate::bridges::conventions::describes_a_failure;
use crate::bridges::envelope::digest;

/// A quorum queue changes these each time that it delivers.
const DELIVERY_COUNTS: [&str; 2] = ["x-delivery-count", "x-acquired-count"];
/// The broker routes by these too, which would make copies.
const MORE_ROUTING_KEYS: [&str; 2] = ["CC", "BCC"];
const ORIGINAL_USER: &str = "x-original-user-id";

pub(super) fn letter(
    properties: &AMQPProperties,
    raw: &[u8],
    body: Vec<u8>,
    is_redelivered: bool,
    own_queue: &str,
) -> Letter {
    let headers = shown(properties);
    let lasting = headers.iter().filter(|header| !DELIVERY_COUNTS.contains(&&*header.name));
    let parts =
        Vec::from_iter(lasting.flat_map(|header| [header.name.as_bytes(), header.value.as_bytes()]).chain([&body[..]]));
    Letter {
        identity: Identity::Likeness { hash: digest(&parts), is_redelivered },
        death: death(properties, own_queue),
        wire: BASE64_STANDARD.encode(raw),
        headers,
        body,
    }
}

/// How often a quorum queue has delivered it.
pub(super) fn deliveries(properties: &AMQPProperties) -> i64 {
    let counts = DELIVERY_COUNTS.iter().filter_map(|name| text(table(properties)?.get(*name)?).parse().ok());
    counts.max().unwrap_or(0)
}

/// For the tail of the queue that it is in.
pub(super) fn renewed(properties: &AMQPProperties, user: &str) -> AMQPProperties {
    rebuilt(properties, user, |name| DELIVERY_COUNTS.contains(&name), None)
}

pub(super) fn to_send_back(wire: &str, mark: &str, user: &str) -> Option<AMQPProperties> {
    let raw = BASE64_STANDARD.decode(wire).ok()?;
    let (_, properties) = parse_properties(&raw[..]).ok()?;
    Some(rebuilt(&properties, user, describes_a_failure, Some(mark)))
}

/// The broker closes a channel that publishes under another user's id, so that moves to a header.
fn rebuilt(old: &AMQPProperties, user: &str, is_dropped: impl Fn(&str) -> bool, mark: Option<&str>) -> AMQPProperties {
    let mut headers = table(old).cloned().unwrap_or_default();
    headers.retain(|name, _| !is_dropped(name.as_str()) && !MORE_ROUTING_KEYS.contains(&name.as_str()));
    let other_user = old.user_id().as_ref().map(ShortString::as_str).filter(|id| *id != user);
    for (name, value) in [(MARK, mark), (ORIGINAL_USER, other_user)] {
        headers.extend(value.map(|value| (name.into(), AMQPValue::LongString(value.into()))));
    }

    let mut new = AMQPProperties::default().with_headers(headers.into());
    macro_rules! keep {
        ($($get:ident: $with:ident),+) => {$(
            if let Some(value) = old.$get().to_owned() {
                new = new.$with(value);
            }
        )+};
    }
    keep!(content_type: with_content_type, content_encoding: with_content_encoding, delivery_mode: with_delivery_mode);
    keep!(priority: with_priority, correlation_id: with_correlation_id, reply_to: with_reply_to, expiration: with_expiration);
    keep!(message_id: with_message_id, timestamp: with_timestamp, kind: with_type, app_id: with_app_id, cluster_id: with_cluster_id);
    if other_user.is_none() {
        keep!(user_id: with_user_id);
    }
    new
}

fn table(properties: &AMQPProperties) -> Option<&BTreeMap<ShortString, AMQPValue>> {
    properties.headers().as_ref().map(FieldTable::inner)
}

/// The latest that was a consumer's doing, since a letter may have gone on through a queue that only delays. Else the latest.
fn death(properties: &AMQPProperties, own_queue: &str) -> Option<Death> {
    let headers = table(properties)?;
    let read = |fields: &BTreeMap<ShortString, AMQPValue>, queue: &str, reason: &str| {
        Some(Death {
            queue: Some(text(fields.get(queue)?)).filter(|queue| queue != own_queue),
            reason: text(fields.get(reason)?),
        })
    };
    let entries =
        headers.get("x-death").and_then(AMQPValue::as_array).map(|array| array.as_slice()).unwrap_or_default();
    let deaths = entries.iter().filter_map(|entry| read(entry.as_field_table()?.inner(), "queue", "reason"));
    let deaths = deaths.chain(read(headers, "x-first-death-queue", "x-first-death-reason"));
    deaths.min_by_key(|death| (death.queue.is_none(), !["rejected", "delivery_limit"].contains(&&*death.reason)))
}

fn shown(properties: &AMQPProperties) -> Vec<Header> {
    let short = |value: &Option<ShortString>| value.as_ref().map(ToString::to_string);
    let own = [
        ("content_type", short(properties.content_type())),
        ("content_encoding", short(properties.content_encoding())),
        ("delivery_mode", properties.delivery_mode().map(|mode| mode.to_string())),
        ("priority", properties.priority().map(|priority| priority.to_string())),
        ("correlation_id", short(properties.correlation_id())),
        ("reply_to", short(properties.reply_to())),
        ("expiration", short(properties.expiration())),
        ("message_id", short(properties.message_id())),
        ("timestamp", properties.timestamp().map(time)),
        ("type", short(properties.kind())),
        ("user_id", short(properties.user_id())),
        ("app_id", short(properties.app_id())),
        ("cluster_id", short(properties.cluster_id())),
    ];
    let own = own
        .into_iter()
        .filter_map(|(name, value)| Some(Header { name: name.into(), kind: "property".into(), value: value? }));
    let headers = table(properties).into_iter().flatten();
    own.chain(headers.map(|(name, value)| Header {
        name: name.to_string(),
        kind: kind(value).into(),
        value: text(value),
    }))
    .collect()
}

fn kind(value: &AMQPValue) -> &'static str {
    match value {
        AMQPValue::Boolean(_) => "boolean",
        AMQPValue::ShortShortInt(_) => "int8",
        AMQPValue::ShortShortUInt(_) => "uint8",
        AMQPValue::ShortInt(_) => "int16",
        AMQPValue::ShortUInt(_) => "uint16",
        AMQPValue::LongInt(_) => "int32",
        AMQPValue::LongUInt(_) => "uint32",
        AMQPValue::LongLongInt(_) => "int64",
        AMQPValue::Float(_) => "float",
        AMQPValue::Double(_) => "double",
        AMQPValue::DecimalValue(_) => "decimal",
        AMQPValue::ShortString(_) | AMQPValue::LongString(_) => "string",
        AMQPValue::FieldArray(_) => "array",
        AMQPValue::Timestamp(_) => "timestamp",
        AMQPValue::FieldTable(_) => "table",
        AMQPValue::ByteArray(_) => "bytes",
        AMQPValue::Void => "void",
    }
}

fn text(value: &AMQPValue) -> String {
    let of_bytes =
        |bytes: &[u8]| std::str::from_utf8(bytes).map_or_else(|_| format!("0x{}", hex::encode(bytes)), str::to_owned);
    match value {
        AMQPValue::Boolean(it) => it.to_string(),
        AMQPValue::ShortShortInt(it) => it.to_string(),
        AMQPValue::ShortShortUInt(it) => it.to_string(),
        AMQPValue::ShortInt(it) => it.to_string(),
        AMQPValue::ShortUInt(it) => it.to_string(),
        AMQPValue::LongInt(it) => it.to_string(),
        AMQPValue::LongUInt(it) => it.to_string(),
        AMQPValue::LongLongInt(it) => it.to_string(),
        AMQPValue::Float(it) => it.to_string(),
        AMQPValue::Double(it) => it.to_string(),
        AMQPValue::DecimalValue(it) => format!("{}e-{}", it.value, it.scale),
        AMQPValue::ShortString(it) => it.to_string(),
        AMQPValue::LongString(it) => of_bytes(it.as_bytes()),
        AMQPValue::ByteArray(it) => of_bytes(it.as_slice()),
        AMQPValue::Timestamp(seconds) => time(*seconds),
        AMQPValue::FieldArray(items) => format!("[{}]", Vec::from_iter(items.as_slice().iter().map(text)).join(", ")),
        AMQPValue::FieldTable(fields) => {
            format!(
                "{{{}}}",
                Vec::from_iter(fields.inner().iter().map(|(name, value)| format!("{name}: {}", text(value))))
                    .join(", ")
            )
        }
        AMQPValue::Void => String::new(),
    }
}

/// Some clients send milliseconds, which are shown as they are.
fn time(seconds: u64) -> String {
    u32::try_from(seconds).map_or(seconds.to_string(), |seconds| Timestamp(0).plus_seconds(seconds.into()).to_string())
}

#[test]
fn whatever_properties_can_be_read_can_be_shown_and_sent_back() -> anyhow::Result<()> {
    // Headers alone: x-death = [{queue: "q", reason: "expired"}], and n = 1.
    let seed = b"\x20\x00\x00\x00\x00\x37\x07x-deathA\x00\x00\x00\x24F\x00\x00\x00\x1f\x05queueS\x00\x00\x00\x01q\
        \x06reasonS\x00\x00\x00\x07expired\x01nI\x00\x00\x00\x01";
    let mut seed = seed.to_vec();
    seed[5] = (seed.len() - 6) as u8;
    let (_, whole) = parse_properties(&seed[..]).map_err(|error| anyhow::anyhow!("{error}"))?;
    assert_eq!(death(&whole, "dead"), Some(Death { queue: Some("q".into()), reason: "expired".into() }));
    let mut random = fastrand::Rng::with_seed(22);
    for _ in 0..20_000 {
        let mut raw = seed.clone();
        (0..random.usize(1..3)).for_each(|_| raw[random.usize(..seed.len())] = random.u8(..));
        if let Ok((_, properties)) = parse_properties(&raw[..]) {
            let back = to_send_back(&letter(&properties, &raw, Vec::new(), false, "dead").wire, "mark", "weir");
            assert!(
                back.is_some_and(|back| table(&back).is_some_and(|headers| !headers.contains_key("x-death"))),
                "{raw:?}"
            );
        }
    }
    Ok(())
}
