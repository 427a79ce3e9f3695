//! Keeps a change from overwriting another that its caller has not seen.

use crate::error::{Error, Result};

/// What the caller was shown of the thing that they are changing. Check it in the change's own transaction.
#[derive(Clone, Debug)]
pub enum Seen<T> {
    Value(T),
    /// The caller says what is to be, whatever is now.
    Anything,
}

impl<T> Seen<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Seen<U> {
        match self {
            Self::Value(seen) => Seen::Value(convert(seen)),
            Self::Anything => Seen::Anything,
        }
    }
}

impl<T: PartialEq> Seen<T> {
    /// `change` completes "Since you opened this page, somebody has …".
    pub fn check(&self, current: &T, change: &str) -> Result<()> {
        match self {
            Self::Value(seen) if seen != current => Err(Error::conflict(
                "changed_meanwhile",
                format!("Nothing was done. Since you opened this page, somebody has {change}. Look again first."),
            )),
            _ => Ok(()),
        }
    }
}
