//! Defines what a form's handler returns: the page to go to next, a flash message, and any content to show only once.

use std::convert::Infallible;

use axum::Extension;
use axum::extract::OptionalFromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use weir_access::accounts::SignInStage;
use weir_app::FlashMessage;
use weir_app::pages::admin::storage::PurgePreview;
use weir_app::pages::admin::users::NewLink;
use weir_model::{Applied, EditReview, Issued, Timestamp, UserId, links};

/// How long a duplicate submission shows a new secret again: enough for a reload, but not for someone who finds the tab
/// later.
const SECRETS_SHOWN_FOR_SECONDS: i64 = 15 * Timestamp::MINUTE;
/// How long a duplicate submission also signs the browser in: enough for a second click.
const SIGN_INS_REPEATED_FOR_SECONDS: i64 = Timestamp::MINUTE;

/// Where a form leads after its handler has succeeded. It is stored, so that a duplicate submission gets the same
/// result.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub(super) address: String,
    pub(super) done: Option<FlashKey>,
    pub(super) shown: Option<OneTimeContent>,
    pub(super) sign_in: Option<SignIn>,
}

/// A sign-in for the form layer to start.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SignIn {
    pub user_id: UserId,
    pub stage: SignInStage,
}

/// A one-line message about what a form has just done. A redirect carries only its key, so a crafted link cannot put
/// arbitrary text on a page.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FlashKey {
    Saved,
    SavedForNoEndpoint,
    Resubmitted,
    Skipped,
    SentNow,
    TakenBack,
    Published,
    Retired,
    Applied,
    Revoked,
    Removed,
    SignedOut,
    Unlocked,
    RuleAdded,
    LimitChanged,
    #[serde(rename = "sent")]
    TestSent,
    Emailed,
    NotEmailed,
    Delivered,
    NotDelivered,
    #[serde(rename = "password")]
    PasswordSet,
    /// The form is a late duplicate, and the secret that it created is no longer shown.
    Earlier,
    CodeTooLate,
}

/// Content that a page shows only in response to a form, such as a new secret or a preview. The page's handler extracts
/// it as an `Option`.
#[derive(Clone, Serialize, Deserialize)]
pub enum OneTimeContent {
    Credential(Issued),
    PasswordLink(NewLink),
    SigningSecret(String),
    RecoveryCodes(Vec<String>),
    PurgePreview(PurgePreview),
    EditReview(EditReview),
    /// The result of a dry run of applying a configuration.
    Rehearsal(Applied),
}

impl Outcome {
    pub fn go_to(address: impl Into<String>) -> Self {
        Self { address: address.into(), done: None, shown: None, sign_in: None }
    }

    pub fn with_flash(self, done: FlashKey) -> Self {
        Self { done: Some(done), ..self }
    }

    pub fn with_content(self, shown: OneTimeContent) -> Self {
        Self { shown: Some(shown), ..self }
    }

    /// Asks the form layer to sign the browser in. The handler does not do that itself, so that a second click also
    /// gets a cookie.
    pub fn with_sign_in(self, user_id: UserId, stage: SignInStage) -> Self {
        Self { sign_in: Some(SignIn { user_id, stage }), ..self }
    }

    /// Whether the handler changed nothing, so that the outcome need not be stored.
    pub(super) fn is_preview(&self) -> bool {
        self.shown.as_ref().is_some_and(OneTimeContent::is_preview) || self.done == Some(FlashKey::CodeTooLate)
    }

    /// The outcome for a duplicate that arrives `age_seconds` after the original, without any sign-in or secret that
    /// has expired.
    pub(super) fn for_duplicate(mut self, age_seconds: i64) -> Self {
        self.sign_in.take_if(|_| age_seconds > SIGN_INS_REPEATED_FOR_SECONDS);
        if self.shown.take_if(|_| age_seconds > SECRETS_SHOWN_FOR_SECONDS).is_some() {
            self.done = Some(FlashKey::Earlier);
        }
        self
    }
}

/// The outcome travels in the response's extensions to the form layer, which builds the real response.
impl IntoResponse for Outcome {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

impl FlashKey {
    pub const PARAMETER: &str = "done";

    pub fn from_key(key: &str) -> Option<Self> {
        serde_json::from_value(key.into()).ok()
    }

    /// Adds this message's key to the query of `address`, so that the page there shows the message.
    pub fn add_to_url(self, address: &str) -> String {
        links::with_query(address, &[(Self::PARAMETER, serde_json::json!(self).as_str().unwrap_or_default())])
    }

    /// The message's text, and whether it is a success or a warning.
    pub fn message(self) -> FlashMessage {
        match self {
            Self::Saved => FlashMessage::Good("Saved."),
            Self::SavedForNoEndpoint => FlashMessage::Warning(
                "Saved, but the rule names an endpoint that does not exist, so nothing is watched there. Check its spelling below.",
            ),
            Self::Resubmitted => FlashMessage::Good("Resubmitted."),
            Self::Skipped => FlashMessage::Good("Skipped."),
            Self::SentNow => FlashMessage::Good("It has joined its session."),
            Self::TakenBack => FlashMessage::Good("Taken back. It will be delivered again."),
            Self::Published => FlashMessage::Good("Published."),
            Self::Retired => FlashMessage::Good("Retired."),
            Self::Applied => FlashMessage::Good("Applied."),
            Self::Revoked => FlashMessage::Good("Revoked."),
            Self::Removed => FlashMessage::Good("Removed."),
            Self::SignedOut => FlashMessage::Good("Everyone else has been signed out."),
            Self::Unlocked => FlashMessage::Good("The account has been unlocked."),
            Self::RuleAdded => FlashMessage::Good("The address rule has been added. It is listed below."),
            Self::LimitChanged => FlashMessage::Good("The limit has been changed."),
            Self::TestSent => FlashMessage::Good("A test event has been sent."),
            Self::Emailed => FlashMessage::Good("The invitation has been emailed."),
            Self::NotEmailed => FlashMessage::Warning("The invitation could not be emailed. Weir's log says why."),
            Self::Delivered => FlashMessage::Good("The test was delivered."),
            Self::NotDelivered => FlashMessage::Warning("The test was not delivered. The deliveries below say why."),
            Self::PasswordSet => FlashMessage::Good("Your password is set, and any other sign-ins have ended."),
            Self::Earlier => {
                FlashMessage::Warning("That was done earlier, and not again. What it made is no longer shown.")
            }
            Self::CodeTooLate => {
                FlashMessage::Warning("The ten minutes for entering a code have run out. Sign in again.")
            }
        }
    }
}

impl OneTimeContent {
    /// Whether this is a preview. Nothing has been changed yet, so the form keeps what the user typed.
    pub(super) fn is_preview(&self) -> bool {
        matches!(self, Self::PurgePreview(_) | Self::EditReview(_) | Self::Rehearsal(_))
    }
}

impl<S: Sync> OptionalFromRequestParts<S> for OneTimeContent {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Option<Self>, Infallible> {
        Ok(parts.extensions.remove())
    }
}
