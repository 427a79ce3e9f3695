//! Reads and checks `WEIR_URL` and `WEIR_TOKEN`. No error quotes either, since one may have been put in the other's place.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use reqwest::Url;

pub const URL_VARIABLE: &str = "WEIR_URL";
pub const TOKEN_VARIABLE: &str = "WEIR_TOKEN";

const URL_ADVICE: &str = "Set it to the console's address, such as https://weir.example.com.";
const TOKEN_ADVICE: &str =
    "Create a personal token on your profile page or with `weir token create`, and set WEIR_TOKEN to it.";

pub struct Environment {
    /// It has no trailing slash.
    pub url: String,
    pub token: String,
}

impl Environment {
    /// `config` is the value of `--config`. It is refused, because whoever gives it expects it to choose the target.
    pub fn read(config: Option<&Path>) -> Result<Self> {
        let url = variable(URL_VARIABLE).with_context(|| format!("WEIR_URL is empty or not set. {URL_ADVICE}"))?;
        let url = checked_url(&url)?;
        ensure!(config.is_none(), "This would call {url}, as WEIR_URL says, and not read --config. Leave that out.");
        let token = variable(TOKEN_VARIABLE)
            .with_context(|| format!("WEIR_URL names {url}, but WEIR_TOKEN is empty or not set. {TOKEN_ADVICE}"))?;
        let token = token.trim_start_matches("Bearer ").trim().to_owned();
        ensure!(
            token.chars().all(|c| c.is_ascii_graphic()),
            "WEIR_TOKEN has a space or another character that no token has. {TOKEN_ADVICE}"
        );
        Ok(Self { url, token })
    }
}

/// Drops what a saved file or a paste leaves around a value: white space, a byte order mark and quotes.
pub fn trim_pasted(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '"' | '\''))
}

fn variable(name: &str) -> Option<String> {
    Some(trim_pasted(&std::env::var_os(name)?.to_string_lossy()).to_owned()).filter(|value| !value.is_empty())
}

fn checked_url(text: &str) -> Result<String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url =
        url.with_context(|| format!("WEIR_URL is not a URL that begins with https:// or http://. {URL_ADVICE}"))?;
    ensure!(
        url.username().is_empty() && url.password().is_none() && url.query().is_none() && url.fragment().is_none(),
        "WEIR_URL cannot have a user name, a password, a query or a fragment. {URL_ADVICE}"
    );
    Ok(url.as_str().trim_end_matches('/').to_owned())
}
