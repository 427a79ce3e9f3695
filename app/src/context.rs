use leptos::prelude::use_context;
use weir_model::{Action, Role, Timestamp};

/// What any component may ask of Leptos's context. It names no user, so that circuits can share a render.
#[derive(Clone, Copy, Debug, Default)]
pub struct Viewing {
    /// `None` before signing in.
    pub role: Option<Role>,
    pub now: Timestamp,
}

/// For showing or hiding a button. The route behind it makes the check that counts.
pub(crate) fn may(action: Action) -> bool {
    use_context::<Viewing>().unwrap_or_default().role >= Some(action.role())
}

pub(crate) fn now() -> Timestamp {
    use_context::<Viewing>().unwrap_or_default().now
}
