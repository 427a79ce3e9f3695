//! What makes an acceptable email or password.

use unicode_normalization::UnicodeNormalization;

use crate::error::{Error, Result};

const MIN_PASSWORD: usize = 12;
const MAX_PASSWORD: usize = 256;
/// About as guessable as an entry in a list of leaked passwords with a suffix.
const MIN_GUESSES: u64 = 1_000_000;
/// They come with an address that is copied from a document, and nobody can type them to sign in.
const INVISIBLE: [char; 7] = ['\u{200b}', '\u{200e}', '\u{200f}', '\u{202a}', '\u{202c}', '\u{2060}', '\u{feff}'];

pub fn normalise_email(email: &str) -> String {
    email.trim().to_lowercase()
}

pub fn checked_email(email: &str) -> Result<String> {
    let email = normalise_email(&String::from_iter(email.nfc().filter(|c| !INVISIBLE.contains(c))));
    let has_both_parts = email.split_once('@').is_some_and(|(name, host)| !name.is_empty() && !host.is_empty());
    if has_both_parts
        && email.len() <= 254
        && !email.chars().any(|c| c.is_whitespace() || c.is_control() || ",;:<>".contains(c))
    {
        return Ok(email);
    }
    Err(Error::invalid("invalid_email", "Give one email address and nothing else, such as name@example.com.")
        .about("email"))
}

pub fn check_password(password: &str, email: &str) -> Result<()> {
    if !(MIN_PASSWORD..=MAX_PASSWORD).contains(&password.chars().count()) {
        let detail = format!(
            "A password must have {MIN_PASSWORD} to {MAX_PASSWORD} characters. A few unrelated words work well."
        );
        return Err(Error::invalid("password_length", detail).about("password"));
    }
    if zxcvbn::zxcvbn(password, &[email, "weir"]).guesses() < MIN_GUESSES {
        return Err(Error::invalid(
            "password_common",
            "That password is too common or too easy to guess. A few unrelated words work well.",
        )
        .about("password"));
    }
    Ok(())
}
