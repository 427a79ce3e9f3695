//! Reads an agent's error, before any transaction is waiting for it.

use super::Queue;
use crate::store::queue::Failure;
use crate::text::{cut, cut_middle};
use crate::{causes, secret};

const MAX_ERROR_TEXT: usize = 16 * 1024;
const MAX_ERROR_TYPE: usize = 200;

impl Queue {
    pub(super) fn failure(&self, error_type: Option<&str>, text: &str) -> Failure {
        let error_type =
            error_type.map(str::trim).filter(|name| !name.is_empty()).map(|name| cut(name, MAX_ERROR_TYPE));
        let error_text = cut_middle(text, MAX_ERROR_TEXT);
        Failure {
            pattern: causes::of(error_type.as_deref(), &error_text),
            headline: causes::headline(&error_text),
            error_type,
            error_text,
            announces: self.settings.announces_groups,
        }
    }
}

pub(super) fn group_id(endpoint: &str, failure: &Failure) -> String {
    let mut id = secret::hash(&format!("{endpoint} {}", failure.pattern));
    id.truncate(20);
    id
}
