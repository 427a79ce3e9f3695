//! Event types, and who subscribes to them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_edge::BodyError;
use weir_model::EventType;

use super::{JsonText, payload};
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Agent;
use crate::store::Tx;
use crate::text::{self, check_name};

const MAX_TYPES: i64 = 5_000;
const MAX_SCHEMA_BYTES: i64 = 16 << 20;
const MAX_SUBSCRIPTIONS: i64 = 1_000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    pub event_type_id: String,
    pub json_schema: JsonText,
    pub name: Option<String>,
    pub description: Option<String>,
    /// A JSONPath to the scalar that names the session.
    pub session_key_path: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    pub endpoints: Vec<String>,
    pub event_types: Vec<EventType>,
}

pub async fn catalog(app: &App, agent: &Agent) -> Result<Catalog> {
    let (_, schema_bytes) = app.store.catalog_size().await?;
    let _memory = app.limits.buffers.reserve(schema_bytes as usize).ok_or(BodyError::NoRoom)?;
    let mut event_types = app.store.event_types().await?;
    event_types.retain(|event_type| agent.check_scope(&event_type.event_type_id).is_ok());
    Ok(Catalog { endpoints: app.store.directory().endpoints.keys().cloned().collect(), event_types })
}

pub async fn define(app: &App, agent: &Agent, definition: Definition) -> Result<EventType> {
    check_name("eventTypeId", &definition.event_type_id)?;
    agent.check_scope(&definition.event_type_id)?;
    let new = EventType {
        event_type_id: definition.event_type_id,
        name: text::optional("name", definition.name.as_deref(), 200)?,
        description: text::optional("description", definition.description.as_deref(), 2_000)?,
        json_schema: definition.json_schema.0,
        session_key_path: text::optional("sessionKeyPath", definition.session_key_path.as_deref(), 200)?,
    };
    app.schemas.compile(new.clone()).await?;
    let wanted = payload::parse("jsonSchema", &new.json_schema)?;

    let stored = app.store.write(move |tx| async move { insert_type(&tx, new).await }).await?;
    if payload::parse("jsonSchema", &stored.json_schema)? != wanted {
        let detail = format!(
            "{0} exists with a different schema. Types never change: define a new one, such as {0}.v2.",
            stored.event_type_id
        );
        return Err(Error::conflict("schema_conflict", detail));
    }
    Ok(stored)
}

/// Returns the type as it is stored, which is the earlier one if there was one.
pub(super) async fn insert_type(tx: &Tx, new: EventType) -> Result<EventType> {
    if let Some(existing) = tx.event_type(&new.event_type_id).await? {
        return Ok(existing);
    }
    let (types, bytes) = tx.catalog_size().await?;
    if types >= MAX_TYPES || bytes >= MAX_SCHEMA_BYTES {
        return Err(Error::conflict(
            "catalog_full",
            format!("Weir holds at most {MAX_TYPES} event types, and 16 MiB of schemas. Reuse a type."),
        ));
    }
    tx.insert_event_type(&new).await?;
    Ok(tx.event_type(&new.event_type_id).await?.unwrap_or(new))
}

pub async fn subscribe(app: &App, agent: &Agent, event_type: &str) -> Result<()> {
    check_name("eventTypeId", event_type)?;
    agent.check_scope(event_type)?;
    if app.store.directory().is_subscribed(&agent.id, event_type) {
        return Ok(());
    }
    let (endpoint, event_type) = (agent.id.clone(), event_type.to_owned());
    app.store.write(move |tx| async move { subscribe_in(&tx, &endpoint, &event_type).await }).await
}

pub(super) async fn subscribe_in(tx: &Tx, endpoint: &str, event_type: &str) -> Result<()> {
    // Or a publish in flight could leave an event unrouted behind us.
    tx.lock_all_sessions().await?;
    if !tx.insert_subscription(endpoint, event_type).await? {
        return Ok(());
    }
    if tx.subscription_count(endpoint).await? > MAX_SUBSCRIPTIONS {
        let detail = format!("An endpoint has at most {MAX_SUBSCRIPTIONS} subscriptions. Ask an Owner to remove some.");
        return Err(Error::conflict("too_many_subscriptions", detail));
    }
    tx.route_unrouted(endpoint, event_type).await
}
