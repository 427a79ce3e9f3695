use std::convert::Infallible;

use axum::Extension;
use axum::extract::OptionalFromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use weir_app::pages::admin::agents::PurgePreview;
use weir_model::Issued;

/// Where a form leads once its handler has done its work.
#[derive(Clone)]
pub struct Outcome {
    pub(super) address: String,
    pub(super) done: Option<Done>,
    pub(super) shown: Option<Shown>,
}

/// What has just been done. A redirect carries only its key, so a link cannot put words on a page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Done {
    Saved,
    Resubmitted,
    Skipped,
    Revoked,
    TestSent,
    Purged,
    PasswordSet,
}

/// What a page shows only in answer to a form. Its handler takes it as an `Option<Shown>`.
#[derive(Clone)]
pub enum Shown {
    Credential(Issued),
    PasswordLink(String),
    RecoveryCodes(Vec<String>),
    PurgePreview(PurgePreview),
    EditThatFits,
}

impl Outcome {
    pub fn at(address: impl Into<String>) -> Self {
        Self { address: address.into(), done: None, shown: None }
    }

    pub fn saying(self, done: Done) -> Self {
        Self { done: Some(done), ..self }
    }

    pub fn showing(self, shown: Shown) -> Self {
        Self { shown: Some(shown), ..self }
    }
}

/// It rides along, for the layer that follows it.
impl IntoResponse for Outcome {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

impl Done {
    const ALL: [Self; 7] =
        [Self::Saved, Self::Resubmitted, Self::Skipped, Self::Revoked, Self::TestSent, Self::Purged, Self::PasswordSet];

    pub fn from_key(key: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|done| done.key() == key)
    }

    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Saved => "saved",
            Self::Resubmitted => "resubmitted",
            Self::Skipped => "skipped",
            Self::Revoked => "revoked",
            Self::TestSent => "sent",
            Self::Purged => "purged",
            Self::PasswordSet => "password",
        }
    }

    pub fn sentence(self) -> &'static str {
        match self {
            Self::Saved => "Saved.",
            Self::Resubmitted => "Resubmitted.",
            Self::Skipped => "Skipped.",
            Self::Revoked => "Revoked.",
            Self::TestSent => "A test event is waiting for the agent.",
            Self::Purged => "Purged.",
            Self::PasswordSet => "Your password is set, and any other sign-ins have ended.",
        }
    }
}

impl Shown {
    /// Nothing has been done yet, so the form keeps what was typed.
    pub(super) fn is_preview(&self) -> bool {
        matches!(self, Self::PurgePreview(_) | Self::EditThatFits)
    }
}

impl<S: Sync> OptionalFromRequestParts<S> for Shown {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Option<Self>, Infallible> {
        Ok(parts.extensions.remove())
    }
}
