use schemars::JsonSchema;
use serde::Serialize;

use crate::{Timestamp, User};

/// The limiters of the replica that answered.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LimitsReport {
    /// `RateLimiting:Enabled`.
    pub enabled: bool,
    pub policies: Vec<LimiterReport>,
    pub circuits: CircuitsReport,
    /// Settings and conditions that weaken the defences.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LimiterReport {
    pub name: String,
    pub enabled: bool,
    pub permit_limit: Option<u64>,
    pub window_seconds: Option<u64>,
    pub algorithm: Option<String>,
    pub queue_limit: Option<u64>,
    pub running: Option<u64>,
    pub queued: Option<u64>,
    /// Callers that a window is tracking.
    pub partitions: Option<u64>,
    pub admitted: u64,
    pub refused: u64,
    /// The last 60 minutes, oldest first.
    pub refused_by_minute: Vec<u64>,
    pub throttled: Vec<ThrottledCaller>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ThrottledCaller {
    pub partition: String,
    pub refused: u64,
    pub last_at: Timestamp,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CircuitsReport {
    pub active: usize,
    pub retained: usize,
    pub hub_streams: usize,
}

/// An address whose sign-ins failed in the last day.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailingAddress {
    pub address: String,
    /// How many different accounts it tried.
    pub accounts: i64,
    pub attempts: i64,
    pub last_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecurityReport {
    pub limits: LimitsReport,
    pub require_second_factor: bool,
    /// Whether card numbers and emails are masked in the errors of every type.
    pub masks_all_errors: bool,
    pub locked_accounts: Vec<User>,
    pub failing_addresses: Vec<FailingAddress>,
    /// Null unless Weir itself has TLS.
    pub certificate: Option<CertificateReport>,
}

/// The certificate that this replica serves.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertificateReport {
    pub issuer: String,
    pub is_self_signed: bool,
    pub valid_from: Timestamp,
    pub expires_at: Timestamp,
    /// Why it has not been replaced.
    pub problem: Option<String>,
}
