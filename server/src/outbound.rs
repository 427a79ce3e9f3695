//! Calls to the services that the settings name.

use std::time::Duration;

use serde::de::DeserializeOwned;

const MAX_REPLY: usize = 256 * 1024;

/// A client for one call. These are rare, and a kept client would hold every root certificate in memory.
pub fn client(timeout: Duration) -> Result<reqwest::Client, String> {
    #[allow(deprecated, reason = "the other provider needs more than a C compiler to build")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let builder =
        || reqwest::Client::builder().timeout(timeout).redirect(reqwest::redirect::Policy::none()).user_agent("weir");
    // A machine without root certificates can still make plain HTTP calls.
    builder().build().or_else(|_| builder().tls_certs_only([]).build()).map_err(describe)
}

pub async fn send(request: reqwest::RequestBuilder) -> Result<reqwest::Response, String> {
    let response = request.send().await.map_err(describe)?;
    if response.status().is_success() { Ok(response) } else { Err(format!("it answered {}", response.status())) }
}

pub async fn json<T: DeserializeOwned>(request: reqwest::RequestBuilder) -> Result<T, String> {
    let mut response = send(request).await?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY {
            return Err(format!("its answer is over {MAX_REPLY} bytes"));
        }
    }
    serde_json::from_slice(&body).map_err(|_| "its answer is not the JSON that was expected".to_owned())
}

/// Without the URL, which may hold a secret.
fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "it did not answer in time".into();
    }
    format!("{:#}", anyhow::Error::from(error.without_url()))
}
