//! Keeps other sites from acting with an operator's cookie.

use std::convert::Infallible;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use tower::{Layer, ServiceExt, service_fn};
use tower_http::csrf::{CsrfLayer, ProtectionError};

use super::Passage;
use crate::app::App;
use crate::error::{Error, Result};

type Rejection = fn(ProtectionError) -> Response;
pub(super) type CrossSite = CsrfLayer<Rejection>;

pub(super) fn layer(app: &App) -> Result<CrossSite> {
    let reject: Rejection = |_| {
        Error::forbidden(
            "cross_site",
            "Another site may not send this. If Weir is behind a proxy, set Server:PublicUrl.",
        )
        .into_response()
    };
    let trusting = app.settings.public_url.iter().try_fold(CsrfLayer::new(), CsrfLayer::add_trusted_origin);
    Ok(trusting.map_err(Error::internal)?.with_rejection_response(reject))
}

impl Passage {
    pub(super) async fn refuse_cross_site(&self, request: Request) -> Response {
        let rest = service_fn(|request| async { Ok::<_, Infallible>(self.admit(request).await.into_response()) });
        self.stages.cross_site.layer(rest).oneshot(request).await.into_response()
    }
}
