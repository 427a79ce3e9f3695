#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod address;
mod circuits;
mod concurrency;
mod connections;
mod gate;
mod proof_of_work;
mod serve;
mod tls;
mod window;
