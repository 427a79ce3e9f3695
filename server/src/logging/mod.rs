//! `tracing`'s events, as lines on standard error.

mod buffer;
mod line;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub use buffer::{Flush, dropped_lines};

use crate::settings::Settings;

tokio::task_local! {
    /// Every line that is logged within its scope carries it. Unlike a span, it is not registered with the
    /// subscriber for each request.
    pub static REQUEST_ID: RequestId;
}

/// Ties an answer to its lines in the log.
#[derive(Clone, Copy, Debug)]
pub struct RequestId([u8; 16]);

impl RequestId {
    pub fn random() -> Self {
        let mut digits = [b'0'; 16];
        hex::encode_to_slice(fastrand::u64(..).to_be_bytes(), &mut digits).ok();
        Self(digits)
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

/// For work that a request hands to a task of its own.
pub fn within_this_request<F: Future>(work: F) -> impl Future<Output = F::Output> {
    REQUEST_ID.scope(REQUEST_ID.try_get().unwrap_or_else(|_| RequestId::random()), work)
}

pub fn start(settings: &Settings) -> Flush {
    let buffer = buffer::Buffer::start();
    // Libraries log requests, arguments and cookies at the lower levels.
    let filter = Targets::new()
        .with_default(LevelFilter::OFF)
        .with_target("weir", settings.log_level)
        .with_target("sqlx", LevelFilter::ERROR);
    let lines = line::Lines { buffer: buffer.clone(), as_json: settings.log_json };
    tracing_subscriber::registry().with(filter).with(lines).try_init().ok();
    Flush(buffer)
}
