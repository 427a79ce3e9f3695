use std::time::Duration;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

/// A limiter's "no". As a response it is a 429 that names the policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Too many requests ({policy}). Try again {}.", self.when())]
pub struct Refusal {
    /// The limiter's name.
    pub policy: &'static str,
    /// How long until a request can pass. Only a window knows.
    pub retry_after: Option<Duration>,
}

impl Refusal {
    /// The wait in whole seconds, rounded up and never 0.
    pub fn retry_after_seconds(&self) -> Option<u64> {
        self.retry_after.map(whole_seconds)
    }

    fn when(&self) -> String {
        self.retry_after_seconds().map_or_else(|| "shortly".into(), |seconds| format!("in {seconds} s"))
    }
}

pub(crate) fn whole_seconds(duration: Duration) -> u64 {
    (duration.as_secs() + u64::from(duration.subsec_nanos() > 0)).max(1)
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (StatusCode::TOO_MANY_REQUESTS, self.to_string()).into_response();
        if let Some(seconds) = self.retry_after_seconds() {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(seconds));
        }
        response
    }
}
