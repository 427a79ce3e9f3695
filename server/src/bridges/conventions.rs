//! Reads where and why a letter failed from the headers that frameworks and brokers add. It is pure.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use weir_model::Header;

use super::broker::{Death, MARK};
use crate::queue::Complaint;
use crate::text::cut;

/// Leaves room for a bridge's name before it.
const MAX_NAME: usize = 150;
/// They describe a failure, and do not go back with the message. One that ends in a dash or a dot is a prefix.
const FAILURE_HEADERS: [&str; 21] = [
    "x-death",
    "x-first-death-",
    "x-last-death-",
    "x-delivery-count",
    "x-acquired-count",
    "MT-Fault-",
    "MT-Reason",
    "MT-Host-",
    "MT-Redelivery-Count",
    "NServiceBus.FailedQ",
    "NServiceBus.ExceptionInfo.",
    "NServiceBus.TimeOfFailure",
    "NServiceBus.Retries",
    "NServiceBus.Retries.",
    "rbs2-error-details",
    "rbs2-source-queue",
    "rbs2-delivery-count",
    "x-exception-message",
    "x-exception-stacktrace",
    "x-original-exchange",
    "x-original-routingKey",
];
const TYPE_HEADERS: [&str; 6] =
    ["MT-Fault-MessageType", "NServiceBus.EnclosedMessageTypes", "rbs2-msg-type", "__TypeId__", "type", "task"];

pub(super) struct Reading {
    pub origin: Origin,
    pub event_type: Option<String>,
    pub complaint: Complaint,
}

/// What a letter says of where it failed.
#[derive(Serialize, Deserialize)]
pub(super) struct Origin {
    pub queue: Option<String>,
    /// Spring records where the message was published, which is often named as its queue is.
    routing_key: Option<String>,
}

impl Origin {
    /// Where it goes back to. `ReturnTo` is not stored with it, so that a wrong one can be corrected.
    pub fn queue_or<'a>(&'a self, return_to: Option<&'a str>) -> Option<&'a str> {
        self.queue.as_deref().or(return_to).or(self.routing_key.as_deref())
    }
}

struct Headers<'a>(&'a [Header]);

pub(super) fn describes_a_failure(header: &str) -> bool {
    header == MARK
        || FAILURE_HEADERS.iter().any(|it| header == *it || it.ends_with(['-', '.']) && header.starts_with(it))
}

pub(super) fn read(headers: &[Header], death: Option<&Death>, dead_letter_queue: &str) -> Reading {
    let headers = Headers(headers);
    let event_type = TYPE_HEADERS.iter().find_map(|name| as_name(headers.get(name)?.split([';', ',', '[']).next()?));
    let complaint = headers.complaint().unwrap_or_else(|| native_complaint(death, event_type.as_deref()));
    let is_usable = |queue: &String| (1..=255).contains(&queue.len()) && queue != dead_letter_queue;
    let origin = Origin {
        queue: headers.queue(death, dead_letter_queue).filter(is_usable),
        routing_key: headers.get("x-original-routingKey").map(str::to_owned).filter(is_usable),
    };
    Reading { origin, event_type, complaint }
}

/// As the id of an endpoint or of a type may be.
pub(super) fn as_name(text: &str) -> Option<String> {
    let name = text.trim().replace(|c: char| c.is_whitespace() || c.is_control() || ",*".contains(c), "_");
    Some(cut(&name, MAX_NAME)).filter(|name| !name.trim_matches('.').is_empty())
}

impl<'a> Headers<'a> {
    fn get(&self, name: &str) -> Option<&'a str> {
        self.0
            .iter()
            .find(|header| header.name == name)
            .map(|header| header.value.trim())
            .filter(|value| !value.is_empty())
    }

    /// A framework's word comes before the broker's, whose `x-death` may be from an earlier delay.
    fn queue(&self, death: Option<&Death>, dead_letter_queue: &str) -> Option<String> {
        let without_host = |address: &'a str| address.split('@').next();
        let by_framework = self.get("NServiceBus.FailedQ").or(self.get("rbs2-source-queue")).and_then(without_host);
        let by_name = ["_error", "_skipped"].iter().find_map(|ending| dead_letter_queue.strip_suffix(ending));
        let is_masstransits = self.0.iter().any(|header| header.name.starts_with("MT-"));
        // Only on the default exchange is Spring's routing key surely the queue.
        let routing_key = self.get("x-original-routingKey");
        let named = by_framework
            .or(by_name.filter(|_| is_masstransits))
            .or(routing_key.filter(|_| self.get("x-original-exchange").is_none()))
            .or(death.and_then(|death| death.queue.as_deref()));
        self.get("MT-Fault-InputAddress").and_then(last_of_address).or(named.map(str::to_owned))
    }

    fn complaint(&self) -> Option<Complaint> {
        let of_parts = |kind, message, trace| exception(self.get(kind), self.get(message), self.get(trace));
        of_parts("MT-Fault-ExceptionType", "MT-Fault-Message", "MT-Fault-StackTrace")
            .or_else(|| {
                of_parts(
                    "NServiceBus.ExceptionInfo.ExceptionType",
                    "NServiceBus.ExceptionInfo.Message",
                    "NServiceBus.ExceptionInfo.StackTrace",
                )
            })
            .or_else(|| exception(None, None, self.get("rbs2-error-details")))
            .or_else(|| exception(None, self.get("x-exception-message"), self.get("x-exception-stacktrace")))
            .or_else(|| {
                exception(None, Some(&format!("MassTransit moved it aside ({}).", self.get("MT-Reason")?)), None)
            })
    }
}

/// Of `rabbitmq://host/vhost/orders?durable=true`, or of `queue:orders`.
fn last_of_address(address: &str) -> Option<String> {
    let path = address.split('?').next()?;
    let last = if path.contains("://") {
        path.rsplit('/').next()?
    } else {
        path.split_once(':').map_or(path, |(_, name)| name)
    };
    Some(percent_decode_str(last).decode_utf8_lossy().into())
}

/// As its runtime would print it. Some traces have only frames, and others begin with the exception.
fn exception(kind: Option<&str>, message: Option<&str>, trace: Option<&str>) -> Option<Complaint> {
    let head = [kind, message].into_iter().flatten().collect::<Vec<_>>().join(": ");
    let error_text = match trace {
        Some(trace) if trace.starts_with("at ") => format!("{head}\n   {trace}"),
        Some(trace) if message.is_none_or(|message| trace.contains(message)) => trace.to_owned(),
        Some(trace) => format!("{head}\n{trace}"),
        None => head,
    };
    (!error_text.is_empty()).then(|| Complaint { error_type: kind.map(str::to_owned), error_text, fingerprint: None })
}

/// There is no error, so its reason and its type are all that can group it.
fn native_complaint(death: Option<&Death>, event_type: Option<&str>) -> Complaint {
    let reason = death.map_or("unknown", |death| &death.reason);
    let why = match reason {
        "rejected" => "was rejected by its consumer",
        "expired" => "expired before it was consumed",
        "maxlen" => "was pushed out of a full queue",
        "delivery_limit" => "was delivered too often without being acknowledged",
        _ => "was dead-lettered, with no reason given",
    };
    let subject = event_type.map_or("A message".into(), |name| format!("A message of type {name}"));
    Complaint {
        error_type: None,
        error_text: format!("{subject} {why}."),
        fingerprint: Some(format!("{reason} {}", event_type.unwrap_or_default())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::check_name;

    fn headers(pairs: &[(&str, &str)]) -> Vec<Header> {
        pairs
            .iter()
            .map(|(name, value)| Header { name: (*name).into(), kind: "text".into(), value: (*value).into() })
            .collect()
    }

    fn queue_of(pairs: &[(&str, &str)], died_in: Option<&str>, return_to: Option<&str>) -> Option<String> {
        let death = Death { queue: died_in.map(str::to_owned), reason: "expired".into() };
        read(&headers(pairs), Some(&death), "orders_error").origin.queue_or(return_to).map(str::to_owned)
    }

    #[test]
    fn a_frameworks_queue_comes_before_that_of_an_earlier_delay() {
        let conventions = [
            ("MT-Fault-InputAddress", "rabbitmq://broker/shop/orders?durable=true"),
            ("MT-Fault-InputAddress", "queue:orders"),
            ("MT-Reason", "fault"),
            ("NServiceBus.FailedQ", "orders@SERVER1"),
            ("rbs2-source-queue", "orders"),
            ("x-original-routingKey", "orders"),
        ];
        for header in conventions {
            assert_eq!(queue_of(&[header], Some("delay"), None).as_deref(), Some("orders"), "{header:?}");
        }
    }

    #[test]
    fn springs_routing_key_is_the_last_resort_unless_the_exchange_is_the_default() {
        let spring = [("x-original-exchange", "shop"), ("x-original-routingKey", "order.placed")];
        assert_eq!(queue_of(&spring, None, Some("billing")).as_deref(), Some("billing"));
        assert_eq!(queue_of(&spring, None, None).as_deref(), Some("order.placed"));
    }

    #[test]
    fn the_dead_letter_queue_is_never_where_a_letter_goes_back_to() {
        assert_eq!(queue_of(&[], Some("orders_error"), None), None);
    }

    #[test]
    fn an_applications_header_that_only_begins_like_a_failures_goes_back() {
        let names = ["x-death", "x-deathstar", "x-exception-message", "x-exception-policy", "MT-Fault-Message"];
        assert_eq!(names.map(describes_a_failure), [true, false, true, false, true]);
    }

    #[test]
    fn any_headers_give_a_complaint_and_names_that_weir_takes() {
        let pieces = [
            "",
            " ",
            ".",
            "..",
            ",",
            ";",
            "*",
            "@",
            "://",
            "/",
            "?",
            "%ff",
            "%00",
            "\0",
            "\n",
            "at ",
            "é",
            "[",
            "Shop.Order",
            &"ü".repeat(200),
        ];
        let names = Vec::from_iter(FAILURE_HEADERS.iter().chain(&TYPE_HEADERS).copied().chain([
            "MT-Fault-InputAddress",
            "MT-Fault-Message",
            "MT-Fault-StackTrace",
        ]));
        let mut random = fastrand::Rng::with_seed(22);
        for _ in 0..5_000 {
            let mut header = |_| {
                let value = String::from_iter((0..random.usize(..5)).map(|_| pieces[random.usize(..pieces.len())]));
                Header { name: names[random.usize(..names.len())].into(), kind: String::new(), value }
            };
            let headers = Vec::from_iter((0..5).map(&mut header));
            let reading = read(&headers, None, "_error");
            assert!(!reading.complaint.error_text.trim().is_empty(), "{headers:?}");
            for name in reading.event_type.into_iter().chain(reading.origin.queue_or(None).and_then(as_name)) {
                assert!(check_name("name", &format!("{}:{name}", "b".repeat(40))).is_ok(), "{name:?}");
            }
        }
    }
}
