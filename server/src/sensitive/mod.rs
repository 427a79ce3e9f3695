//! Finds sensitive values in a payload, and wherever other texts quote them. It does no I/O.

mod looks;
mod path;
mod payload;
mod quotes;
mod schema;

pub use looks::{mask_cards_and_emails, suggestions};
pub use path::FieldPath;
pub use payload::{Fields, refuse_masks, restore};
pub use quotes::{Quotes, Secrets};
pub use schema::{MARK, marked_paths};

pub const MASK: &str = "[masked]";
