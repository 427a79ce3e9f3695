#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod address;
mod circuits;
mod concurrency;
mod connections;
mod gate;
mod log_limiter;
mod proof_of_work;
mod scheduler;
mod serve;
mod tls;
mod window;
