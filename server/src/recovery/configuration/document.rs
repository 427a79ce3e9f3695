//! The file that `weir export` prints and `weir apply` reads.

use std::collections::BTreeMap;

use jsonc_parser::JsonValue;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_model::{Endpoint, EndpointLimits, RetryPolicy, TEST_EVENT_TYPE, Team, TeamClaim, TeamMember, VersionedType};

use crate::error::{Error, Result};
use crate::queue::payload;
use crate::store::Db;
use crate::text::cut;

/// What it leaves out stays as it is.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Configuration {
    pub endpoints: Option<Vec<EndpointEntry>>,
    pub event_types: Option<Vec<TypeEntry>>,
    pub teams: Option<Vec<TeamEntry>>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EndpointEntry {
    pub id: String,
    /// The bridge whose dead letters it holds, if it is no agent's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bridge: Option<String>,
    /// Event types, and prefixes such as `github.*`.
    pub subscriptions: Option<Vec<String>>,
    pub retry_policy: Option<RetryPolicy>,
    pub limits: Option<EndpointLimits>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TypeEntry {
    pub id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub allows_manual_publish: Option<bool>,
    pub sensitive_paths: Option<Vec<String>>,
    pub versions: Vec<VersionEntry>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VersionEntry {
    pub version: i64,
    #[serde(default)]
    pub retired: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_key_path: Option<String>,
    pub json_schema: Value,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TeamEntry {
    pub id: String,
    pub endpoints: Option<Vec<String>>,
    pub members: Option<Vec<TeamMember>>,
    pub claims: Option<Vec<TeamClaim>>,
}

/// What the database has.
pub(super) struct Present {
    /// Those that are not retired.
    pub endpoints: BTreeMap<String, PresentEndpoint>,
    /// Retired ones too.
    pub event_types: BTreeMap<String, VersionedType>,
    pub teams: BTreeMap<String, Team>,
}

pub(super) struct PresentEndpoint {
    pub endpoint: Endpoint,
    pub subscriptions: Vec<String>,
}

impl Configuration {
    /// JSON, which may have comments.
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |why: String| {
            Error::invalid("invalid_configuration", format!("The configuration {why}.")).about("configuration")
        };
        if payload::is_deeper_than(text, payload::MAX_DEPTH + 5) {
            return Err(invalid("is nested too deeply".into()));
        }
        match jsonc_parser::parse_to_value(text.trim_start_matches('\u{feff}'), &Default::default()) {
            Ok(Some(object @ JsonValue::Object(_))) => serde_path_to_error::deserialize(without_comments(object))
                .map_err(|error| invalid(format!("is not as expected at {}", cut(&error.to_string(), 400)))),
            Ok(_) => Err(invalid("must be a JSON object, as `weir export` prints".into())),
            Err(error) => Err(invalid(format!("is not valid JSON: {error}"))),
        }
    }

    pub fn to_text(&self) -> Result<String> {
        serde_json::to_string_pretty(self).map_err(Error::internal)
    }
}

/// Numbers keep all of their digits.
fn without_comments(value: JsonValue<'_>) -> Value {
    match value {
        JsonValue::Object(fields) => fields.into_iter().map(|(name, value)| (name, without_comments(value))).collect(),
        JsonValue::Array(items) => items.into_iter().map(without_comments).collect(),
        JsonValue::String(text) => text.into(),
        JsonValue::Number(digits) => digits.parse().map_or_else(|_| digits.into(), Value::Number),
        JsonValue::Boolean(flag) => flag.into(),
        JsonValue::Null => Value::Null,
    }
}

impl VersionEntry {
    pub(super) fn schema_text(&self) -> String {
        self.json_schema.as_str().map_or_else(|| self.json_schema.to_string(), str::to_owned)
    }
}

impl Present {
    pub async fn read(db: &Db) -> Result<Self> {
        let entry = |endpoint: Endpoint| (endpoint.id.clone(), PresentEndpoint { endpoint, subscriptions: Vec::new() });
        let mut endpoints = BTreeMap::from_iter(db.endpoints().await?.into_iter().map(entry));
        for own in db.own_subscriptions(None).await? {
            endpoints.entry(own.endpoint_id).and_modify(|present| present.subscriptions.push(own.event_type_id));
        }
        endpoints.values_mut().for_each(|present| present.subscriptions.sort_unstable());
        let mut event_types = db.versioned_types(None).await?;
        event_types.remove(TEST_EVENT_TYPE);
        Ok(Self { endpoints, event_types, teams: db.teams().await? })
    }

    pub fn into_configuration(self) -> Result<Configuration> {
        let endpoints = self.endpoints.into_values().map(|PresentEndpoint { endpoint, subscriptions }| EndpointEntry {
            id: endpoint.id,
            bridge: endpoint.bridge,
            subscriptions: Some(subscriptions),
            retry_policy: Some(endpoint.retry_policy),
            limits: Some(endpoint.limits),
        });
        let event_types = self.event_types.into_values().filter(|it| it.retired_at.is_none()).map(type_entry);
        Ok(Configuration {
            endpoints: Some(endpoints.collect()),
            event_types: Some(event_types.collect::<Result<_>>()?),
            teams: Some(self.teams.into_values().map(team_entry).collect()),
        })
    }
}

fn team_entry(Team { id, endpoints, members, claims }: Team) -> TeamEntry {
    TeamEntry { id, endpoints: Some(endpoints), members: Some(members), claims: Some(claims) }
}

fn type_entry(event_type: VersionedType) -> Result<TypeEntry> {
    let versions = event_type.versions.into_iter().map(|version| {
        Ok(VersionEntry {
            version: version.version,
            retired: version.retired_at.is_some(),
            session_key_path: version.session_key_path,
            json_schema: serde_json::from_str(&version.json_schema).map_err(Error::internal)?,
        })
    });
    Ok(TypeEntry {
        id: event_type.event_type_id,
        name: event_type.name,
        description: event_type.description,
        allows_manual_publish: Some(event_type.allows_manual_publish),
        sensitive_paths: Some(event_type.sensitive_paths),
        versions: versions.collect::<Result<_>>()?,
    })
}
