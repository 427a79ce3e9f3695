//! Serving under a path such as `/weir`. Routes and pages know nothing of it: it comes off each request, and goes onto
//! each redirect and each link.

use axum::http::{HeaderMap, HeaderValue, Uri, header};

/// RFC 9728 puts a resource's path after this, and not before it.
const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";
const LINKING_ATTRIBUTES: [&str; 6] = ["href", "src", "action", "formaction", "data-root", "data-answers-at"];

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

/// It changes only tags. Users' text cannot pass for one, since its angle brackets and, in a tag, its quotes are escaped.
pub fn put_on_links(base: &str, html: String) -> String {
    if base.is_empty() {
        return html;
    }
    let mut linked = String::with_capacity(html.len() + html.len() / 8);
    for text_and_tag in html.split_inclusive('>') {
        let (text, tag) = text_and_tag.split_at(text_and_tag.find('<').unwrap_or(text_and_tag.len()));
        linked += text;
        let mut is_link = false;
        // Names and values take turns.
        for (index, part) in tag.split_inclusive('"').enumerate() {
            if is_link && part.starts_with('/') {
                linked += base;
            }
            linked += part;
            let name = part.trim_end_matches("=\"").rsplit(' ').next().unwrap_or_default();
            is_link = index % 2 == 0 && LINKING_ATTRIBUTES.contains(&name);
        }
    }
    linked
}
