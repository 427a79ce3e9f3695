//! The credentials of the environment, or else those of the task's role, as ECS and EKS Pod Identity hand them out.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use tokio::sync::Mutex;
use url::{Host, Url};
use weir_model::Timestamp;

use crate::outbound;
use crate::settings::AwsEnvironment;

const ECS_AGENT: &str = "169.254.170.2";
const AGENTS: [&str; 4] = [ECS_AGENT, "169.254.170.23", "[fd00:ec2::23]", "localhost"];
const RENEW_BEFORE: Duration = Duration::from_secs(300);

pub(super) struct Credentials {
    environment: AwsEnvironment,
    of_role: Mutex<Option<aws_credential_types::Credentials>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct OfRole {
    access_key_id: String,
    secret_access_key: String,
    token: String,
    expiration: Timestamp,
}

impl Credentials {
    pub fn new(environment: AwsEnvironment) -> Self {
        Self { environment, of_role: Mutex::default() }
    }

    pub async fn current(&self) -> Result<aws_credential_types::Credentials> {
        let variable = |name| self.environment.get(name);
        if let (Some(id), Some(secret)) = (variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")) {
            let token = variable("AWS_SESSION_TOKEN").map(str::to_owned);
            return Ok(aws_credential_types::Credentials::new(id, secret, token, None, "environment"));
        }
        let mut kept = self.of_role.lock().await;
        match kept.clone().filter(|kept| kept.expiry() > Some(SystemTime::now() + RENEW_BEFORE)) {
            Some(fresh) => Ok(fresh),
            None => Ok(kept.insert(self.ask_the_agent().await?).clone()),
        }
    }

    async fn ask_the_agent(&self) -> Result<aws_credential_types::Credentials> {
        let variable = |name| self.environment.get(name);
        let url = agent_url(
            variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
            variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"),
        )?;
        let in_file = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").map(std::fs::read_to_string).transpose();
        let in_file = in_file.context("Cannot read AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")?;
        let mut request = outbound::build(|| outbound::builder(Duration::from_secs(5)).no_proxy())?.get(url);
        if let Some(token) = in_file.as_deref().or(variable("AWS_CONTAINER_AUTHORIZATION_TOKEN")) {
            request = request.header("authorization", token.trim());
        }
        let role: OfRole = outbound::json(request).await.context("Cannot get the credentials of the task's role")?;
        let expiry = SystemTime::UNIX_EPOCH + Duration::from_millis(role.expiration.0.max(0) as u64);
        Ok(aws_credential_types::Credentials::new(
            role.access_key_id,
            role.secret_access_key,
            Some(role.token),
            Some(expiry),
            "role",
        ))
    }
}

/// As in AWS's own clients, plain HTTP goes only to loopback and to the agents' addresses.
fn agent_url(relative: Option<&str>, full: Option<&str>) -> Result<Url> {
    let Some(text) = relative.map(|path| format!("http://{ECS_AGENT}{path}")).or(full.map(str::to_owned)) else {
        bail!("There are no AWS credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the task a role");
    };
    let url = Url::parse(&text).context("AWS_CONTAINER_CREDENTIALS_FULL_URI is no URL")?;
    let is_near = match url.host() {
        Some(Host::Ipv4(address)) if address.is_loopback() => true,
        Some(Host::Ipv6(address)) if address.is_loopback() => true,
        _ => url.host_str().is_some_and(|host| AGENTS.contains(&host)),
    };
    if !is_near && url.scheme() != "https" {
        bail!("AWS_CONTAINER_CREDENTIALS_FULL_URI must use https, or lead to this machine");
    }
    Ok(url)
}

#[test]
fn plain_http_for_credentials_goes_only_to_an_agent() -> Result<()> {
    assert_eq!(agent_url(Some("/v2/credentials/1"), None)?.as_str(), "http://169.254.170.2/v2/credentials/1");
    assert!(agent_url(None, Some("http://127.0.0.1:9000/role")).is_ok());
    assert!(agent_url(None, Some("http://example.com/role")).is_err());
    assert!(agent_url(Some("@example.com/"), None).is_err());
    Ok(())
}
