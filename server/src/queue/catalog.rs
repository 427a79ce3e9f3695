//! Event types.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_edge::BodyError;
use weir_model::EventType;

use super::{JsonText, Queue, payload};
use crate::error::{Error, Result};
use crate::rights::Agent;
use crate::store::Tx;
use crate::text::{self, check_name};

const MAX_TYPES: i64 = 5_000;
const MAX_SCHEMA_BYTES: i64 = 16 << 20;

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

impl Queue {
    pub async fn catalog(&self, agent: &Agent) -> Result<Catalog> {
        let size = self.store.catalog_size().await?;
        let _memory = self.buffers.reserve(size.schema_bytes as usize).ok_or(BodyError::NoRoom)?;
        let mut event_types = self.store.event_types().await?;
        event_types.retain(|event_type| agent.check_scope(&event_type.event_type_id).is_ok());
        Ok(Catalog { endpoints: self.store.routing().endpoint_ids(), event_types })
    }

    pub async fn define(&self, agent: &Agent, definition: Definition) -> Result<EventType> {
        check_name("eventTypeId", &definition.event_type_id)?;
        agent.check_scope(&definition.event_type_id)?;
        let new = EventType {
            event_type_id: definition.event_type_id,
            name: text::optional("name", definition.name.as_deref(), 200)?,
            description: text::optional("description", definition.description.as_deref(), 2_000)?,
            json_schema: definition.json_schema.0,
            session_key_path: text::optional("sessionKeyPath", definition.session_key_path.as_deref(), 200)?,
        };
        self.schemas.compile(new.clone()).await?;
        let wanted = payload::parse("jsonSchema", &new.json_schema)?;
        let wanted_path = new.session_key_path.clone();

        let stored = self.store.write(move |tx| async move { insert_type(&tx, new).await }).await?;
        if payload::parse("jsonSchema", &stored.json_schema)? != wanted {
            let detail = format!(
                "{0} exists with a different schema. Types never change: define a new one, such as {0}.v2.",
                stored.event_type_id
            );
            return Err(Error::conflict("schema_conflict", detail));
        }
        // A consumer may well define a type without the path, which only publishing needs.
        if wanted_path.is_some() && wanted_path != stored.session_key_path {
            let has = stored
                .session_key_path
                .as_ref()
                .map_or("no sessionKeyPath".into(), |path| format!("the sessionKeyPath {path}"));
            let detail = format!(
                "{0} exists with {has}. Types never change: define a new one, such as {0}.v2.",
                stored.event_type_id
            );
            return Err(Error::conflict("schema_conflict", detail));
        }
        Ok(stored)
    }
}

/// Returns the type as it is stored, which is the earlier one if there was one.
pub(crate) async fn insert_type(tx: &Tx, new: EventType) -> Result<EventType> {
    if let Some(existing) = tx.event_type(&new.event_type_id).await? {
        return Ok(existing);
    }
    let size = tx.catalog_size().await?;
    if size.types >= MAX_TYPES || size.schema_bytes >= MAX_SCHEMA_BYTES {
        return Err(Error::conflict(
            "catalog_full",
            format!("Weir holds at most {MAX_TYPES} event types, and 16 MiB of schemas. Reuse a type."),
        ));
    }
    tx.insert_event_type(&new).await?;
    Ok(tx.event_type(&new.event_type_id).await?.unwrap_or(new))
}
