//! Advisory locks, of the two-key form, in a range of our own.

pub(in crate::store) const ACCOUNTS: &str = "22337, 1";
pub(in crate::store) const FOLDING: &str = "22337, 2";
pub(in crate::store) const DELETING: &str = "22337, 3";
pub(in crate::store) const CATALOG: &str = "22337, 4";
pub(in crate::store) const ALERTING: &str = "22337, 5";

/// The first key of an endpoint's lock for its claims, if it has limits on them.
pub(in crate::store) const PACE: i32 = 22340;

/// The first key of an event type's lock. Its publishers share it, and a change of its subscribers has it alone.
pub(in crate::store) const EVENT_TYPE: i32 = 22339;

/// A table of each second `key` for a table of types, in the order in which all must take them. The server has room for
/// only a few thousand locks, so types share them.
pub(in crate::store) fn event_type_keys(event_types: &str) -> String {
    format!("(SELECT DISTINCT hashtext(event_type) & 255 AS key FROM {event_types} AS event_type ORDER BY 1) AS keys")
}
