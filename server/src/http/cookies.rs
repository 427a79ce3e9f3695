//! The cookies that are not the sign-in's own.

use axum::http::{HeaderMap, header};
use tower_sessions::cookie::{Cookie, SameSite};

use crate::accounts::Vouchers;
use crate::settings::ServerSettings;

/// Then a dash and a few characters for its account, since several people may share a browser.
const KNOWN_BROWSER: &str = "weir-browser";
/// The refusal's own script sets it.
const SOLUTION: &str = "weir-work";
const MAX_KNOWN_BROWSERS_READ: usize = 5;

pub fn sent(request: &HeaderMap) -> impl Iterator<Item = Cookie<'_>> {
    let lines = request.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(Cookie::split_parse).flatten()
}

pub fn new(settings: &ServerSettings, name: &str, value: String, seconds: i64) -> Cookie<'static> {
    let cookie =
        Cookie::build((settings.cookie_name(name), value)).path("/").http_only(true).secure(settings.is_https());
    cookie.same_site(SameSite::Lax).max_age(time::Duration::seconds(seconds)).build()
}

pub fn for_known_browser(settings: &ServerSettings, user_id: &str, token: String, seconds: i64) -> Cookie<'static> {
    new(settings, &format!("{KNOWN_BROWSER}-{}", &crate::secret::hash(user_id)[..8]), token, seconds)
}

pub fn vouchers(request: &HeaderMap) -> Vouchers {
    let mut vouchers = Vouchers::default();
    for cookie in sent(request) {
        if cookie.name() == SOLUTION {
            vouchers.solution = Some(cookie.value().to_owned());
        } else if cookie.name().trim_start_matches("__Host-").starts_with(KNOWN_BROWSER) {
            vouchers.browser_tokens.push(cookie.value().to_owned());
        }
    }
    // The latest, since browsers send the oldest first.
    vouchers.browser_tokens.reverse();
    vouchers.browser_tokens.truncate(MAX_KNOWN_BROWSERS_READ);
    vouchers
}
