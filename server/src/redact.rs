//! Strips credentials from text that is about to leave Weir.

use std::sync::LazyLock;

use regex::Regex;

/// In each, the first group stays and the rest goes.
const SECRETS: [&str; 5] = [
    r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
    r"(://)[^/\s]+@",
    r"(?i)(\b(?:bearer|basic)\s+)[A-Za-z0-9._~+/=-]{6,}",
    r"(?i)((?:cookie|authorization)\s*:\s*)[^\r\n]+",
    r#"(?i)((?:pass(?:word|wd|phrase)?|pwd|secret|token|key|signature|sig|credentials?|authorization)\\?["']?\s*(?:=>|[=:])\s*)(?:\\?"[^"]*"|'[^']*'|[^\s;,&]+)"#,
];
const TOKEN: &str = r"eyJ[A-Za-z0-9_.-]{10,}|(?:weir|sk|pk|rk|gh[pousr]|github_pat|xox[a-z]|whsec|glpat)[_-][A-Za-z0-9_-]{8,}|(?:AKIA|ASIA)[A-Z0-9]{16}";
/// It may be a key, or only an id.
const LONG_WORD: &str = r"[A-Za-z0-9+/_]{32,}=*";

static IN_TEXTS: LazyLock<Option<Vec<Regex>>> = LazyLock::new(|| compile(&[TOKEN, LONG_WORD]));
static IN_HEADERS: LazyLock<Option<Vec<Regex>>> = LazyLock::new(|| compile(&[TOKEN]));

pub fn redact(text: &str) -> String {
    strip(text, IN_TEXTS.as_deref())
}

/// A header's value, without what its name or its form shows to be a credential. Long ids stay.
pub fn redact_value(name: &str, value: &str) -> String {
    let name = name.to_lowercase().replace(['-', '_', '.'], "");
    let is_secret =
        ["authorization", "cookie", "password", "secret", "token", "apikey"].iter().any(|mark| name.contains(mark));
    if is_secret { "[redacted]".into() } else { strip(value, IN_HEADERS.as_deref()) }
}

/// The `words` share one expression, or taking a token out of a long word would leave the rest too short to match.
fn compile(words: &[&str]) -> Option<Vec<Regex>> {
    let words = format!(r"()\b(?:{})", words.join("|"));
    SECRETS.into_iter().chain([&*words]).map(|secret| Regex::new(secret).ok()).collect()
}

fn strip(text: &str, secrets: Option<&[Regex]>) -> String {
    let replace = |text: String, secret: &Regex| secret.replace_all(&text, "${1}[redacted]").into_owned();
    // If the expressions were ever broken, nothing would leave rather than everything.
    secrets.map(|secrets| secrets.iter().fold(text.to_owned(), replace)).unwrap_or_default()
}

#[test]
fn a_long_word_goes_whole_though_part_of_it_looks_like_a_token() {
    assert_eq!(redact("got wJalrXUtnFEMI/eyJK7MDENGbPxRfiCYEXAMPLE"), "got [redacted]");
}
