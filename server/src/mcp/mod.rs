//! The assistants' door: MCP over streamable HTTP, with no state between requests.

mod arguments;
mod results;
mod tools;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};

use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::oidc;
use crate::web::Web;

pub type Service = StreamableHttpService<tools::Tools, NeverSessionManager>;

pub fn service(app: &App) -> Service {
    // rmcp's defaults take loopback hosts alone, and any `Origin`.
    let base = url::Url::parse(&app.settings.base_url()).ok();
    let host = base.as_ref().and_then(|url| url.host_str());
    let origin = base
        .as_ref()
        .and_then(|url| Some(format!("{}://{}:{}", url.scheme(), url.host_str()?, url.port_or_known_default()?)));
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_allowed_hosts(["localhost", "127.0.0.1", "::1"].into_iter().chain(host))
        .with_allowed_origins(origin)
        .enforce_origin_validation();
    let tools = tools::Tools::new(app.clone());
    StreamableHttpService::new(move || Ok(tools.clone()), Arc::default(), config)
}

pub async fn serve(State(web): State<Web>, request: Request) -> Result<Response> {
    let response = web.mcp.handle(request).await;
    if response.status() == StatusCode::FORBIDDEN {
        let detail = "/mcp does not take this Host or Origin. Set Server:PublicUrl to the address that clients use.";
        return Err(Error::forbidden("wrong_host", detail));
    }
    Ok(response.map(Body::new))
}

/// What stands at `/mcp` while the settings have it off.
pub async fn absent() -> Error {
    Error::not_found("not_found", "MCP is off. Set Mcp:Enabled to true, and restart Weir.")
}

/// RFC 9728.
pub async fn resource_metadata(app: App) -> Result<Response> {
    let provider = app.oidc.as_ref().filter(|_| app.settings.mcp_enabled);
    let provider =
        provider.ok_or_else(|| Error::not_found("not_found", "This Weir takes only personal tokens for MCP."))?;
    let metadata = serde_json::json!({
        "resource": oidc::mcp_resource(&app),
        "resource_name": "Weir",
        "authorization_servers": [provider.settings.issuer],
        "scopes_supported": [oidc::WRITE_SCOPE],
        "bearer_methods_supported": ["header"],
    });
    Ok(axum::Json(metadata).into_response())
}

/// The `WWW-Authenticate` header, which tells a client where to get a token.
pub fn challenge(app: &App, error: &Error) -> String {
    let mut challenge = String::from("Bearer realm=\"weir\"");
    if error.code != "unauthenticated" {
        challenge += ", error=\"invalid_token\"";
    }
    if app.oidc.is_some() {
        let (base, scope) = (app.settings.base_url(), oidc::WRITE_SCOPE);
        challenge +=
            &format!(", resource_metadata=\"{base}/.well-known/oauth-protected-resource/mcp\", scope=\"{scope}\"");
    }
    challenge
}
