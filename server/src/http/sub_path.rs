//! Serving under a path such as `/weir`. Routes know nothing of it: it comes off each request before routing, and goes onto
//! each redirect. Pages put it on their links with `links::href`.

use axum::http::{HeaderMap, HeaderValue, Uri, header};

/// RFC 9728 puts a resource's path after this, and not before it.
const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

/// A path and query without `base`, or `None` if it is not under that, as when the proxy has taken it off.
pub fn without(base: &str, address: &str) -> Option<String> {
    let rest = address.strip_prefix(base).filter(|_| !base.is_empty())?;
    match rest.chars().next() {
        Some('/') => Some(rest.to_owned()),
        Some('?') | None => Some(format!("/{rest}")),
        Some(_) => None,
    }
}

pub fn take_off(base: &str, uri: &mut Uri) {
    let Some(address) = uri.path_and_query().filter(|_| !base.is_empty()).map(|it| it.as_str()) else { return };
    let own = match address.strip_prefix(RESOURCE_METADATA) {
        Some(resource) => without(base, resource).map(|own| format!("{RESOURCE_METADATA}{own}")),
        None => without(base, address),
    };
    if let Some(own) = own.and_then(|own| own.parse().ok()) {
        *uri = own;
    }
}

pub fn put_on_redirect(base: &str, response: &mut HeaderMap) {
    if !base.is_empty()
        && let Some(location) = response.get_mut(header::LOCATION).filter(|it| it.as_bytes().starts_with(b"/"))
        && let Ok(under_base) = HeaderValue::from_bytes(&[base.as_bytes(), location.as_bytes()].concat())
    {
        *location = under_base;
    }
}
