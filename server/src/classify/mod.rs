//! Advice on what kind of failure this is, and whether a retry can help. It never changes a message.

mod chat;
mod classifier;

pub use classifier::Classifier;
