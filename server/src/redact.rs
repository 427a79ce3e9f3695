//! Strips credentials from text that is about to leave Weir.

use std::sync::LazyLock;

use regex::Regex;

/// In each, the first group stays and the rest goes.
const SECRETS: [&str; 6] = [
    r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
    r"(://)[^/\s]+@",
    r"(?i)(\b(?:bearer|basic)\s+)[A-Za-z0-9._~+/=-]{6,}",
    r"(?i)((?:cookie|authorization)\s*:\s*)[^\r\n]+",
    r#"(?i)((?:pass(?:word|wd|phrase)?|pwd|secret|token|key|signature|sig|credentials?|authorization)\\?["']?\s*(?:=>|[=:])\s*)(?:\\?"[^"]*"|'[^']*'|[^\s;,&]+)"#,
    r"()\b(?:eyJ[A-Za-z0-9_.-]{10,}|(?:weir|sk|pk|rk|gh[pousr]|github_pat|xox[a-z]|whsec|glpat)[_-][A-Za-z0-9_-]{8,}|(?:AKIA|ASIA)[A-Z0-9]{16})",
];
/// It may be a key, or only an id.
const LONG_WORD: &str = r"()\b[A-Za-z0-9+/_]{32,}=*";

static COMPILED: LazyLock<Option<Vec<Regex>>> =
    LazyLock::new(|| SECRETS.iter().chain([&LONG_WORD]).map(|secret| Regex::new(secret).ok()).collect());

pub fn redact(text: &str) -> String {
    strip(text, usize::MAX)
}

/// A header's value, without what its name or its form shows to be a credential. Long ids stay.
pub fn redact_value(name: &str, value: &str) -> String {
    let name = name.to_lowercase().replace(['-', '_', '.'], "");
    let is_secret =
        ["authorization", "cookie", "password", "secret", "token", "apikey"].iter().any(|mark| name.contains(mark));
    if is_secret { "[redacted]".into() } else { strip(value, SECRETS.len()) }
}

/// With only the `first` so many expressions.
fn strip(text: &str, first: usize) -> String {
    let replace = |text: String, secret: &Regex| secret.replace_all(&text, "${1}[redacted]").into_owned();
    // If the expressions were ever broken, nothing would leave rather than everything.
    COMPILED.as_ref().map(|secrets| secrets.iter().take(first).fold(text.to_owned(), replace)).unwrap_or_default()
}
