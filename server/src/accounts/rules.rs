//! What makes an acceptable email or password.

use crate::error::{Error, Result};

const MIN_PASSWORD: usize = 12;
const MAX_PASSWORD: usize = 256;
/// About as guessable as an entry in a list of leaked passwords with a suffix.
const MIN_GUESSES: u64 = 1_000_000;

pub fn normalise_email(email: &str) -> String {
    email.trim().to_lowercase()
}

pub fn checked_email(email: &str) -> Result<String> {
    let email = normalise_email(email);
    let has_both_parts = email.split_once('@').is_some_and(|(name, host)| !name.is_empty() && !host.is_empty());
    if has_both_parts && email.len() <= 254 && !email.chars().any(|c| c.is_whitespace() || c.is_control()) {
        return Ok(email);
    }
    Err(Error::invalid("invalid_email", "Give an email address, such as name@example.com.").about("email"))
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
