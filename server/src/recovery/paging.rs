//! Continuation tokens: the last row's sort key, signed so that a damaged or foreign one is caught.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::app::App;
use crate::error::{Error, Result};
use crate::secret;
use crate::text::check_range;

const DEFAULT_PAGE: i64 = 50;
const MAX_PAGE: i64 = 200;

#[derive(Clone, Debug, Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Paging {
    pub continuation_token: Option<String>,
    /// 50 by default, and 200 at most.
    #[schemars(range(min = 1))]
    pub max_item_count: Option<i64>,
}

impl Paging {
    pub fn first(count: i64) -> Self {
        Self { continuation_token: None, max_item_count: Some(count) }
    }

    pub fn from(continuation_token: Option<String>) -> Self {
        Self { continuation_token, max_item_count: None }
    }

    /// One more than a page, which shows whether another follows.
    pub(super) fn rows_to_read(&self) -> Result<i64> {
        Ok(check_range("maxItemCount", self.max_item_count.unwrap_or(DEFAULT_PAGE).min(MAX_PAGE), 1..=MAX_PAGE)? + 1)
    }

    /// The key that the token holds. `list` keeps one list's tokens out of another.
    pub(super) fn key<K: DeserializeOwned>(&self, app: &App, list: &str) -> Result<Option<K>> {
        let Some(token) = self.continuation_token.as_deref().filter(|token| !token.is_empty()) else { return Ok(None) };
        let signed = token.split_once('.').filter(|(key, signature)| secret::equal(signature, &sign(app, list, key)));
        let key = signed.and_then(|(key, _)| serde_json::from_slice(&BASE64.decode(key).ok()?).ok());
        let detail = "continuationToken is not one that this list gave out. Send it back unchanged, or leave it out to start again.";
        key.map(Some).ok_or_else(|| Error::invalid("invalid_continuation_token", detail))
    }

    /// Trims `rows` to a page, and returns the token for the next one.
    pub(super) fn finish<T, K: Serialize>(
        &self,
        app: &App,
        list: &str,
        rows: &mut Vec<T>,
        key: impl Fn(&T) -> K,
    ) -> Option<String> {
        let page = self.rows_to_read().ok()? as usize - 1;
        let has_more = rows.len() > page;
        rows.truncate(page);
        let key = BASE64.encode(serde_json::to_vec(&key(rows.last().filter(|_| has_more)?)).ok()?);
        Some(format!("{key}.{}", sign(app, list, &key)))
    }
}

fn sign(app: &App, list: &str, key: &str) -> String {
    BASE64.encode(&secret::hmac(&app.signing_key, &format!("page {list} {key}")).as_ref()[..9])
}
