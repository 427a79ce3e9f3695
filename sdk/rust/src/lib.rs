#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod agent;
mod client;
mod message;

pub use agent::Agent;
pub use client::{Client, Error};
pub use message::{Event, Failure, Message, Published};
