//! Signed calls to SQS.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::credentials::Credentials;
use crate::outbound::{self, Failure};
use crate::settings::{AwsEnvironment, BridgeSettings};
use crate::text::cut;

const TIMEOUT: Duration = Duration::from_secs(25);
/// Ten messages of a mebibyte, each of whose bytes may be escaped.
const MAX_REPLY: usize = 64 << 20;
/// Errors about the message or its queue. Any other may pass, or is mended in the settings.
const REFUSALS: [&str; 7] = [
    "QueueDoesNotExist",
    "NonExistentQueue",
    "InvalidMessageContents",
    "InvalidParameterValue",
    "InvalidAttributeValue",
    "MissingParameter",
    "AccessDenied",
];

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Refusal(pub String);

pub(super) struct Client {
    http: reqwest::Client,
    endpoint: String,
    region: String,
    credentials: Credentials,
}

impl Client {
    pub fn new(settings: &BridgeSettings, environment: AwsEnvironment) -> Result<Self> {
        let labels = Vec::from_iter(settings.url.host_str().unwrap_or_default().split('.'));
        let in_host = labels
            .windows(2)
            .find(|pair| pair[0].starts_with("sqs") && labels.contains(&"amazonaws"))
            .map(|pair| pair[1]);
        let in_environment = environment.get("AWS_REGION").or(environment.get("AWS_DEFAULT_REGION"));
        let region = settings.region.as_deref().or(in_host).or(in_environment).unwrap_or("us-east-1").to_owned();
        let endpoint = format!("{}/", settings.url.origin().ascii_serialization());
        Ok(Self { http: outbound::client(TIMEOUT)?, endpoint, region, credentials: Credentials::new(environment) })
    }

    pub async fn call<T: DeserializeOwned>(&self, action: &str, request: &Value) -> Result<T> {
        let credentials = self.credentials.current().await?;
        let body = request.to_string();
        let target = format!("AmazonSQS.{action}");
        let headers = [("content-type", "application/x-amz-json-1.0"), ("x-amz-target", &*target)];
        let identity = credentials.clone().into();
        let signer = v4::SigningParams::builder().identity(&identity).region(&self.region).name("sqs");
        let signer = signer.time(SystemTime::now()).settings(SigningSettings::default()).build()?.into();
        let signable =
            SignableRequest::new("POST", &self.endpoint, headers.into_iter(), SignableBody::Bytes(body.as_bytes()))?;
        let (signature, _) = sign(signable, &signer)?.into_parts();

        let post = headers
            .into_iter()
            .chain(signature.headers())
            .fold(self.http.post(&self.endpoint), |post, (name, value)| post.header(name, value));
        let mut response = post.body(body).send().await.map_err(Failure::from).context("Cannot reach SQS")?;
        let answer = outbound::read_start(&mut response, MAX_REPLY).await.context("Cannot reach SQS")?;
        if response.status().is_success() {
            // The parser's own error would quote the answer.
            return serde_json::from_slice(&answer)
                .map_err(|_| anyhow!("The answer to {action} is not that of SQS. Check the URL"));
        }
        let error: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let code = error["__type"].as_str().and_then(|kind| kind.rsplit('#').next()).unwrap_or_default();
        let said = error["message"].as_str().or(error["Message"].as_str()).unwrap_or_default();
        // A wrong signature is answered with the request's headers.
        let secrets =
            [Some(credentials.access_key_id()), Some(credentials.secret_access_key()), credentials.session_token()];
        let said = secrets
            .into_iter()
            .flatten()
            .fold(said.lines().next().unwrap_or_default().to_owned(), |said, it| said.replace(it, "[redacted]"));
        let text = cut(&format!("SQS answered {action} with {} {code}: {said}", response.status().as_u16()), 400);
        Err(if REFUSALS.iter().any(|refusal| code.contains(refusal)) { Refusal(text).into() } else { anyhow!(text) })
    }
}
