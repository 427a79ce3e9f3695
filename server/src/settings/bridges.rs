//! Brokers whose dead letters Weir takes.

use std::collections::HashMap;
use std::fmt;

use url::Url;
use weir_model::BridgeKind;

use super::reader::Reader;

const MAX_BRIDGES: usize = 50;
/// It stands for every bridge in the list of settings.
const ANY: &str = "<name>";

#[derive(Clone)]
pub struct BridgeSettings {
    /// In lower case.
    pub name: String,
    pub kind: BridgeKind,
    pub url: Url,
    pub queue: String,
    pub return_to: Option<String>,
    pub quiet_seconds: i64,
    pub region: Option<String>,
}

/// The `AWS_…` variables, which hold credentials.
#[derive(Clone, Default)]
pub struct AwsEnvironment(HashMap<String, String>);

impl BridgeSettings {
    pub(super) fn read_all(reader: &mut Reader) -> Vec<Self> {
        let names = reader.subsections("Bridges");
        reader.check(names.len() <= MAX_BRIDGES, &format!("Weir takes at most {MAX_BRIDGES} bridges."));
        if names.is_empty() {
            Self::read(reader, ANY);
        }
        names.iter().filter_map(|name| Self::read(reader, name)).collect()
    }

    /// Who its events, its types and its audits are by.
    pub fn publisher(&self) -> String {
        format!("bridge:{}", self.name)
    }

    fn read(reader: &mut Reader, name: &str) -> Option<Self> {
        let key = |part| format!("Bridges:{name}:{part}");
        let queue_name = |text: &str| (text.len() <= 255).then(|| text.to_owned());
        let kind = reader.optional(&key("Kind"), "rabbitmq or sqs", "The broker of a [bridge](bridges.md).", |text| {
            text.parse().ok()
        });
        let schemes = if kind == Some(BridgeKind::Sqs) { ["https", "http"] } else { ["amqp", "amqps"] };
        let url = reader.optional(
            &key("Url"),
            "amqp://USER:PASSWORD@HOST/VHOST or amqps://… for RabbitMQ, and https://sqs.REGION.amazonaws.com for SQS",
            "",
            |text| {
                Url::parse(text)
                    .ok()
                    .filter(|url| url.has_host() && (kind.is_none() || schemes.contains(&url.scheme())))
            },
        );
        let queue =
            reader.optional(&key("Queue"), "a queue's name", "The dead-letter queue, which Weir empties.", queue_name);
        let return_to = reader.optional(
            &key("ReturnTo"),
            "a queue's name",
            "Where a letter failed, if it does not say so itself.",
            queue_name,
        );
        let quiet_seconds = reader.number(
            &key("QuietSeconds"),
            30,
            0..=3_600,
            "How long a job waits for a message that was sent back to return.",
        );
        let region =
            reader.optional(&key("Region"), "text", "For SQS, if neither the URL nor `AWS_REGION` has it.", queue_name);
        if name == ANY {
            return None;
        }
        let is_plain = name.len() <= 40 && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        reader.check(
            is_plain,
            &format!("The bridge {name:?} needs a name of up to 40 letters, digits, dots and dashes."),
        );
        for (part, is_set) in [("Kind", kind.is_some()), ("Url", url.is_some()), ("Queue", queue.is_some())] {
            reader.require(&key(part), is_set, &format!("any of Bridges:{name}"));
        }
        reader.check(
            queue.is_none() || queue != return_to,
            &format!("Bridges:{name}:ReturnTo is the dead-letter queue. Name the queue that its consumers read."),
        );
        Some(Self { name: name.to_owned(), kind: kind?, url: url?, queue: queue?, return_to, quiet_seconds, region })
    }
}

impl AwsEnvironment {
    pub(super) fn among(variables: &[(String, String)]) -> Self {
        Self(variables.iter().filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty()).cloned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim())
    }
}

impl fmt::Debug for BridgeSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BridgeSettings").field("name", &self.name).finish_non_exhaustive()
    }
}

impl fmt::Debug for AwsEnvironment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}
