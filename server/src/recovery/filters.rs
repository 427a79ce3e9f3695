//! Reads a filter as people type it: with spaces around it, and in any case where that leaves no doubt.

use weir_model::MessageFilter;

use crate::error::Result;
use crate::store::Store;
use crate::text::{check_range, cut};

/// Of a pasted stack trace, far less than this is used.
const MAX_TEXT_BYTES: usize = 16 * 1024;

pub(super) async fn tidy(store: &Store, filter: MessageFilter) -> Result<MessageFilter> {
    check_range("The number of event types", filter.event_type_id.as_ref().map_or(0, Vec::len), 0..=100)?;
    check_range("The number of statuses", filter.status.as_ref().map_or(0, Vec::len), 0..=100)?;
    Ok(MessageFilter {
        status: filter.status.filter(|statuses| !statuses.is_empty()),
        text: trimmed(filter.text).map(|text| cut(&text, MAX_TEXT_BYTES)),
        endpoint_id: endpoint(store, filter.endpoint_id),
        event_id: own_id(filter.event_id),
        message_id: own_id(filter.message_id),
        failure_group_id: own_id(filter.failure_group_id),
        correlation_id: trimmed(filter.correlation_id),
        session_id: session(store, filter.session_id).await?,
        event_type_id: event_types(store, filter.event_type_id.unwrap_or_default()).await?,
        ..filter
    })
}

pub(super) fn trimmed(text: Option<String>) -> Option<String> {
    text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// One that Weir made, all of which are in lower case.
pub(super) fn own_id(id: Option<String>) -> Option<String> {
    trimmed(id).map(|id| id.trim_matches(['"', '\'', '{', '}']).to_lowercase())
}

pub(super) fn endpoint(store: &Store, id: Option<String>) -> Option<String> {
    let routing = store.routing();
    trimmed(id).map(|id| as_known(id, routing.all().map(|routes| &routes.endpoint.id)))
}

async fn event_types(store: &Store, ids: Vec<String>) -> Result<Option<Vec<String>>> {
    let ids = Vec::from_iter(ids.into_iter().filter_map(|id| trimmed(Some(id))));
    if ids.is_empty() {
        return Ok(None);
    }
    let known = store.event_type_ids().await?;
    Ok(Some(ids.into_iter().map(|id| as_known(id, known.iter())).collect()))
}

/// A session's id may begin or end with a space, so it is first tried as it is.
async fn session(store: &Store, id: Option<String>) -> Result<Option<String>> {
    let Some(id) = id.filter(|id| !id.is_empty()) else { return Ok(None) };
    for spelling in [&id, id.trim(), &id.trim().to_lowercase(), &id.trim().to_uppercase()] {
        if store.has_session(spelling).await? {
            return Ok(Some(spelling.to_owned()));
        }
    }
    Ok(Some(id).filter(|id| !id.trim().is_empty()))
}

/// The one known id that differs from it only in case, if there is just one.
fn as_known<'a>(id: String, known: impl Iterator<Item = &'a String>) -> String {
    let wanted = id.to_lowercase();
    match Vec::from_iter(known.filter(|known| known.to_lowercase() == wanted))[..] {
        [only] => only.clone(),
        _ => id,
    }
}
