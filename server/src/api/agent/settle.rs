use std::sync::Arc;

use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use weir_model::{MessageRef, Timestamp};

use crate::api::Done;
use crate::error::Result;
use crate::http::extract::{Json, LossyJson, LossyText, parse_json};
use crate::queue::Queue;
use crate::queue::{Complaint, Ending, Settlement};
use crate::rights::Agent;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Renew {
    coordinates: MessageRef,
    #[schemars(range(min = 1, max = 3_600))]
    lease_seconds: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Renewed {
    lease_expires_at: Timestamp,
}

pub async fn renew(State(queue): State<Arc<Queue>>, agent: Agent, Json(body): Json<Renew>) -> Result<Json<Renewed>> {
    Ok(Json(Renewed { lease_expires_at: queue.renew(&agent, &body.coordinates, body.lease_seconds).await? }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Complete,
    Fail,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settle {
    coordinates: MessageRef,
    outcome: Outcome,
    /// Any JSON. Its start is kept in the message's history.
    #[schemars(with = "Option<serde_json::Value>")]
    result: Option<Box<RawValue>>,
    /// `fail` needs this or `errorType`. Past 16 KiB, its middle is cut. What is not valid Unicode is replaced.
    #[schemars(with = "Option<String>")]
    error_text: Option<LossyText>,
    #[schemars(with = "Option<String>")]
    error_type: Option<LossyText>,
    /// Failures with the same one form one group at this endpoint, whatever their errors say.
    #[schemars(with = "Option<String>")]
    fingerprint: Option<LossyText>,
}

pub async fn settle(
    State(queue): State<Arc<Queue>>,
    agent: Agent,
    LossyJson(body): LossyJson<Settle>,
) -> Result<Json<Done>> {
    queue.settle(&agent, body.into()).await.map(|()| Json(Done {}))
}

#[derive(Deserialize, JsonSchema)]
pub struct SettleBatch {
    // Each is read by itself, so that a malformed one spoils no other.
    #[schemars(with = "Vec<Settle>", length(max = 1_000))]
    settlements: Vec<Box<RawValue>>,
}

#[derive(Serialize, JsonSchema)]
pub struct SettledBatch {
    /// In the order of the settlements.
    results: Vec<Settled>,
}

/// Empty for a success. Otherwise what a single settle's error would have said.
#[derive(Default, Serialize, JsonSchema)]
pub struct Settled {
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
}

pub async fn settle_batch(
    State(queue): State<Arc<Queue>>,
    agent: Agent,
    LossyJson(body): LossyJson<SettleBatch>,
) -> Result<Json<SettledBatch>> {
    let settlements = body.settlements.iter().map(|raw| parse_json::<Settle>(raw.get()).map(Settlement::from));
    let results = queue.settle_batch(&agent, settlements).await?.into_iter().map(|outcome| match outcome {
        Ok(()) => Settled::default(),
        Err(error) => Settled { code: Some(error.code), detail: Some(error.detail) },
    });
    Ok(Json(SettledBatch { results: results.collect() }))
}

impl From<Settle> for Settlement {
    fn from(body: Settle) -> Self {
        let as_text = |raw: Box<RawValue>| serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned());
        let ending = match body.outcome {
            Outcome::Complete => Ending::Complete { result: body.result.map(as_text) },
            Outcome::Fail => Ending::Fail(Complaint {
                error_type: body.error_type.map(String::from),
                error_text: body.error_text.map(String::from).unwrap_or_default(),
                fingerprint: body.fingerprint.map(String::from),
            }),
        };
        Self { at: body.coordinates, ending }
    }
}
