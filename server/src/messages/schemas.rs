//! Compiled event types, and the check of a payload against one.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use serde_json_path::JsonPath;
use tokio::sync::Semaphore;
use weir_model::EventType;

use super::payload;
use crate::error::{Error, Result};
use crate::store::Db;
use crate::text::cut;

const MAX_CACHED_SCHEMA_BYTES: usize = 2 << 20;
const PROBLEMS_NAMED: usize = 10;
/// The payload's bytes times the schema's, which bounds the number of problems.
const ALL_PROBLEMS_UP_TO: usize = 1 << 22;
/// Up to here, a check is quicker than handing it to another thread.
const INLINE_BYTES: usize = 16 * 1024;

pub struct Schemas {
    /// A type never changes, so nothing here goes stale.
    compiled: Mutex<HashMap<String, Arc<Compiled>>>,
    /// A parsed payload can be thirty times the size of its text, so few are held at once.
    heavy_turns: Arc<Semaphore>,
}

pub(super) struct Compiled {
    id: String,
    validator: jsonschema::Validator,
    session_key: Option<JsonPath>,
    schema_bytes: usize,
    /// References and patterns can take long even on a small payload.
    may_be_slow: bool,
}

impl Default for Schemas {
    fn default() -> Self {
        Self { compiled: Mutex::default(), heavy_turns: Arc::new(Semaphore::new(2)) }
    }
}

impl Schemas {
    pub(super) async fn get(&self, db: &Db, id: &str) -> Result<Arc<Compiled>> {
        if let Some(compiled) = self.compiled.lock().get(id) {
            return Ok(compiled.clone());
        }
        let event_type = db.event_type(id).await?.ok_or_else(|| {
            let detail = format!(
                "The event type {:?} is not defined. Define it with POST /api/agent/event-types.",
                cut(id, 200)
            );
            Error::not_found("event_type_not_found", detail)
        })?;
        let new = Arc::new(self.compile(event_type).await?);
        let mut compiled = self.compiled.lock();
        if compiled.values().map(|it| it.schema_bytes).sum::<usize>() > MAX_CACHED_SCHEMA_BYTES {
            compiled.clear();
        }
        compiled.insert(id.to_owned(), new.clone());
        Ok(new)
    }

    pub(super) async fn compile(&self, event_type: EventType) -> Result<Compiled> {
        self.off_thread(move || Compiled::new(event_type)).await
    }

    /// Checks `text` against its type, and gives the parsed payload to `read`.
    pub(super) async fn check<T: Send + 'static>(
        &self,
        compiled: Arc<Compiled>,
        field: &'static str,
        text: String,
        read: impl FnOnce(&Compiled, &Value) -> Result<T> + Send + 'static,
    ) -> Result<(String, T)> {
        let is_quick = !compiled.may_be_slow && text.len() + compiled.schema_bytes <= INLINE_BYTES;
        let check = move || {
            let value = payload::parse(field, &text)?;
            compiled.validate(field, &value, text.len())?;
            Ok((text, read(&compiled, &value)?))
        };
        if is_quick { check() } else { self.off_thread(check).await }
    }

    async fn off_thread<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let turn = self.heavy_turns.clone().acquire_owned().await.map_err(Error::internal)?;
        let working = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work()
        });
        working.await.map_err(Error::internal)?
    }
}

impl Compiled {
    fn new(EventType { event_type_id: id, json_schema, session_key_path, .. }: EventType) -> Result<Self> {
        let schema =
            payload::parse("jsonSchema", &json_schema).map_err(|error| Error { code: "invalid_schema", ..error })?;
        // Offline, so that a schema can make the server neither fetch a URL nor read a file.
        let validator = jsonschema::options().offline().build(&schema).map_err(|error| {
            let (at, problem) = (error.instance_path().to_string(), cut(&error.to_string(), 300));
            Error::invalid(
                "invalid_schema",
                format!("jsonSchema is not a valid, self-contained JSON Schema (at {at:?}): {problem}."),
            )
        })?;
        let session_key = session_key_path.as_deref().map(parse_path).transpose()?;
        let may_be_slow = ["ef\"", "pattern", "\\u"].iter().any(|mark| json_schema.contains(mark));
        Ok(Self { id, validator, session_key, schema_bytes: json_schema.len(), may_be_slow })
    }

    fn validate(&self, field: &str, value: &Value, bytes: usize) -> Result<()> {
        let Err(first) = self.validator.validate(value) else { return Ok(()) };
        // The library gathers every problem before it yields one, and a large payload can have millions.
        let problems = match bytes * self.schema_bytes {
            ..ALL_PROBLEMS_UP_TO => self.validator.iter_errors(value).take(PROBLEMS_NAMED).collect(),
            _ => vec![first],
        };
        let problems = problems.into_iter().map(|problem| {
            let path = problem.instance_path().to_string();
            format!(
                "at {}: {}",
                if path.is_empty() { "/".into() } else { cut(&path, 200) },
                cut(&problem.masked().to_string(), 200)
            )
        });
        let problems = problems.collect::<Vec<_>>().join("; ");
        Err(Error::invalid(
            "schema_violation",
            format!("{field} does not match the schema of {}: {problems}.", self.id),
        ))
    }

    /// The scalar at the type's session key path, if the payload has one there.
    pub(super) fn session_key(&self, value: &Value) -> Option<String> {
        match self.session_key.as_ref()?.query(value).first()? {
            Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Some(scalar.to_string()),
            _ => None,
        }
    }
}

fn parse_path(path: &str) -> Result<JsonPath> {
    let invalid = |why: String| {
        Error::invalid("invalid_session_key_path", format!("sessionKeyPath {why}. Use a JSONPath such as $.order.id."))
    };
    // Nested filters and descents take exponential time, to parse and to run.
    if path.matches(['?', '(', ',']).count() + path.matches("..").count() > 2 {
        return Err(invalid("has too many filters, unions or descents".into()));
    }
    JsonPath::parse(path).map_err(|error| invalid(format!("is not valid ({error})")))
}
