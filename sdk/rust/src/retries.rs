//! When a call is tried again.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::Value;

use crate::Error;

const ATTEMPTS: u32 = 8;
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A poll that finds no place is soon given one, but only if it keeps asking.
const LONGEST_POLL_BACKOFF: Duration = Duration::from_millis(1_500);

/// Returns the body of a success.
pub(crate) async fn send(request: impl Fn() -> RequestBuilder) -> Result<Vec<u8>, Error> {
    let mut attempt = 0;
    loop {
        attempt += 1;
        let mut asked_to_wait = Duration::ZERO;
        match send_once(request(), &mut asked_to_wait).await {
            Err(error) if error.may_pass() && attempt < ATTEMPTS => {
                // Only the ceiling on polls refuses without saying for how long.
                let has_no_place = matches!(error, Error::Refused { status: 429, .. }) && asked_to_wait.is_zero();
                if attempt == 1 && !has_no_place {
                    tracing::warn!(%error, "trying Weir again");
                }
                let longest = if has_no_place { LONGEST_POLL_BACKOFF } else { LONGEST_BACKOFF };
                let backoff = (Duration::from_millis(125) * 2_u32.pow(attempt)).min(longest);
                tokio::time::sleep(asked_to_wait + backoff.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            }
            outcome => return outcome,
        }
    }
}

async fn send_once(request: RequestBuilder, asked_to_wait: &mut Duration) -> Result<Vec<u8>, Error> {
    let response = request.send().await?;
    let status = response.status();
    let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
    *asked_to_wait = Duration::from_secs(retry_after.unwrap_or(0).into());
    let body = response.bytes().await?;
    if status.is_success() {
        return Ok(body.into());
    }
    let problem: Value = serde_json::from_slice(&body).unwrap_or_default();
    let detail = problem["detail"]
        .as_str()
        .map_or_else(|| String::from_utf8_lossy(&body).chars().take(300).collect(), str::to_owned);
    Err(Error::Refused { status: status.as_u16(), code: problem["code"].as_str().unwrap_or_default().into(), detail })
}

/// Calls again for as long as the error may pass. Each call backs off by itself.
pub(crate) async fn outlasting_outages<T, F: Future<Output = Result<T, Error>>>(
    call: impl Fn() -> F,
) -> Result<T, Error> {
    loop {
        match call().await {
            Err(error) if error.may_pass() => tracing::warn!(%error, "still trying to reach Weir"),
            outcome => return outcome,
        }
    }
}
