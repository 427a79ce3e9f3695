//! Signing in and out, and the one-time links.

use axum::Extension;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use tower_sessions::Session;
use weir_app::pages::account;
use weir_app::{Page, Posted, links as addresses};
use weir_edge::Client;
use weir_model::User;

use super::{Done, Reply};
use crate::app::App;
use crate::error::{Error, Kind, Result};
use crate::identity::sign_ins::{self, Visitor};
use crate::identity::{links, lockout, second_factor};
use crate::web::Arrival;
use crate::web::Web;
use crate::web::extract::{Form, header_text};

/// A browser that may be about to get a sign-in.
pub struct Browser {
    session: Session,
    pub(super) client: Client,
    user_agent: String,
}

impl FromRequestParts<Web> for Browser {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Web) -> Result<Self> {
        let found = parts.extensions.get::<Session>().zip(parts.extensions.get::<Arrival>());
        let (session, arrival) = found.ok_or_else(|| Error::internal("a route that signs in is not declared so"))?;
        let user_agent = header_text(&parts.headers, header::USER_AGENT).unwrap_or_default().to_owned();
        Ok(Self { session: session.clone(), client: arrival.client, user_agent })
    }
}

impl Browser {
    pub(super) async fn sign_in(&self, user: &User, complete: bool) -> Result<()> {
        sign_ins::start(&self.session, user, complete, &self.client, &self.user_agent).await
    }
}

/// Browsers read `//host` and `/\host` as other sites, and ignore tabs and newlines in them.
pub(super) fn local_path(asked: &str) -> &str {
    let is_plain = asked.len() <= 2_000 && asked.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && asked.starts_with('/') && !asked.starts_with("//") { asked } else { "/" }
}

fn login_form(app: &App, posted: &Posted) -> Page {
    account::login(posted, app.oidc.is_some(), !app.store.directory().users.is_empty())
}

/// The same form again, with why it was refused.
async fn again(error: Error, form: Page) -> Result<Response> {
    let reply = Reply::anonymous("");
    Ok(if error.kind == Kind::Unauthenticated { reply.failing(error) } else { reply.correcting(error)? }
        .page(form)
        .await)
}

pub async fn login_page(app: App, uri: Uri, Form(query): Form) -> Response {
    Reply::anonymous(&uri.to_string()).page(login_form(&app, &query)).await
}

pub async fn login(app: App, browser: Browser, Form(posted): Form) -> Result<Response> {
    let return_to = local_path(posted.text("returnTo"));
    let user = match lockout::check_password(&app, browser.client, posted.text("email"), posted.text("password")).await
    {
        Ok(user) => user,
        // Without the email, so that every refusal is the same to the byte.
        Err(error) => {
            return again(error, login_form(&app, &Posted(vec![("returnTo".into(), return_to.into())]))).await;
        }
    };
    browser.sign_in(&user, !user.has_second_factor).await?;
    let ask_for_code = addresses::with_query("/account/code", &[("returnTo", return_to)]);
    Ok(Redirect::to(if user.has_second_factor { &ask_for_code } else { return_to }).into_response())
}

pub async fn code_page(visitor: Option<Extension<Visitor>>, Form(query): Form) -> Response {
    match visitor {
        Some(Extension(Visitor::Halfway { .. })) => Reply::anonymous("").page(account::code_prompt(&query)).await,
        _ => Done::QUIETLY.at("/account/login"),
    }
}

pub async fn code(
    app: App,
    browser: Browser,
    visitor: Option<Extension<Visitor>>,
    Form(posted): Form,
) -> Result<Response> {
    let Some(Extension(Visitor::Halfway { user_id })) = visitor else { return Ok(Done::QUIETLY.at("/account/login")) };
    match second_factor::check(&app, browser.client, &user_id, posted.text("code")).await {
        Ok(user) => browser.sign_in(&user, true).await.map(|()| Done::QUIETLY.at(local_path(posted.text("returnTo")))),
        Err(error) => again(error, account::code_prompt(&posted)).await,
    }
}

pub async fn logout(browser: Browser) -> Result<Response> {
    browser.session.flush().await?;
    Ok(Done::QUIETLY.at("/account/login"))
}

pub async fn setup_page(app: App, Form(query): Form) -> Result<Response> {
    links::check_setup(&app.store, query.text("token"), app.now()).await?;
    Ok(Reply::anonymous("").page(account::setup(&query)).await)
}

pub async fn setup(app: App, browser: Browser, Form(posted): Form) -> Result<Response> {
    match links::create_first_owner(
        &app,
        browser.client,
        posted.text("token"),
        posted.text("email"),
        posted.text("password"),
    )
    .await
    {
        Ok(owner) => browser.sign_in(&owner, true).await.map(|()| Done::QUIETLY.at("/")),
        Err(error) => again(error, account::setup(&posted)).await,
    }
}

pub async fn reset_page(app: App, Form(query): Form) -> Result<Response> {
    let user = links::holder(&app.store, query.text("token"), app.now()).await?;
    Ok(Reply::anonymous("").page(account::set_password(&query, &user.email)).await)
}

pub async fn reset(app: App, Extension(arrival): Extension<Arrival>, Form(posted): Form) -> Result<Response> {
    let user = links::holder(&app.store, posted.text("token"), app.now()).await?;
    match links::set_password(&app, arrival.client, posted.text("token"), posted.text("password")).await {
        Ok(()) => Ok(Done::PASSWORD.at("/account/login")),
        Err(error) => again(error, account::set_password(&posted, &user.email)).await,
    }
}
