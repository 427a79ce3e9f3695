pub mod error;
pub mod signals;
pub mod store;
