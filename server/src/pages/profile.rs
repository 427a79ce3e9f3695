//! The profile page and its forms.

use axum::response::Response;
use qrcodegen::{QrCode, QrCodeEcc};
use weir_app::Posted;
use weir_app::pages::account::{self, Profile};
use weir_model::Issued;

use super::{Done, Reply, context, optional};
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::credentials::{self, TokenTerms};
use crate::identity::{Operator, profile, second_factor, sign_ins, users};
use crate::web::extract::{Form, Path};

const HERE: &str = "/account/profile";

async fn render(
    app: &App,
    operator: &Operator,
    reply: Reply,
    posted: Posted,
    issued: Option<Issued>,
) -> Result<Response> {
    let account = users::find(&app.store, &operator.user_id).await?;
    let mut sign_ins = app.store.sign_ins(&operator.user_id).await?;
    sign_ins.retain(|sign_in| sign_in.complete && sign_ins::is_live(sign_in, app.now()));
    let profile = Profile {
        recovery_codes_left: account.recovery_codes.split_whitespace().count(),
        user: account.user,
        tokens: credentials::list(app, |it| it.user_id.as_ref() == Some(&operator.user_id)).await?,
        sign_ins,
        current_sign_in: operator.sign_in_id().unwrap_or_default().to_owned(),
        issued,
    };
    Ok(reply.page(account::profile(&context(app, operator, posted), &profile)).await)
}

async fn retry(app: &App, operator: &Operator, posted: Posted, error: Error) -> Result<Response> {
    render(app, operator, Reply::to(operator, HERE).correcting(error)?, posted, None).await
}

async fn settle<T>(app: &App, operator: &Operator, outcome: Result<T>, done: Done) -> Result<Response> {
    match outcome {
        Ok(_) => Ok(done.at(HERE)),
        Err(error) => retry(app, operator, Posted::default(), error).await,
    }
}

pub async fn page(app: App, operator: Operator, uri: axum::http::Uri) -> Result<Response> {
    render(&app, &operator, Reply::to(&operator, &uri.to_string()), Posted::default(), None).await
}

pub async fn change_password(app: App, operator: Operator, Form(posted): Form) -> Result<Response> {
    let outcome = profile::change_password(&app, &operator, posted.text("current"), posted.text("password")).await;
    settle(&app, &operator, outcome, Done::PASSWORD).await
}

async fn offer(app: &App, operator: &Operator, reply: Reply) -> Result<Response> {
    let offer = second_factor::offer(app, operator).await?;
    let qr = QrCode::encode_text(&offer.uri, QrCodeEcc::Medium).map_err(Error::internal)?;
    let modules: Vec<Vec<bool>> =
        (0..qr.size()).map(|y| (0..qr.size()).map(|x| qr.get_module(x, y)).collect()).collect();
    Ok(reply.page(account::enrol(&offer.key, &modules, second_factor::is_required(app))).await)
}

pub async fn enrol_page(app: App, operator: Operator) -> Result<Response> {
    offer(&app, &operator, Reply::to(&operator, HERE)).await
}

pub async fn enrol(app: App, operator: Operator, Form(posted): Form) -> Result<Response> {
    let reply = Reply::to(&operator, HERE);
    match second_factor::enrol(&app, &operator, posted.text("current"), posted.text("code")).await {
        Ok(codes) => Ok(reply.page(account::recovery_codes(&codes)).await),
        Err(error) => offer(&app, &operator, reply.correcting(error)?).await,
    }
}

pub async fn renew_recovery_codes(app: App, operator: Operator, Form(posted): Form) -> Result<Response> {
    match second_factor::renew_recovery_codes(&app, &operator, posted.text("current")).await {
        Ok(codes) => Ok(Reply::to(&operator, HERE).page(account::recovery_codes(&codes)).await),
        Err(error) => retry(&app, &operator, posted, error).await,
    }
}

pub async fn remove_second_factor(app: App, operator: Operator, Form(posted): Form) -> Result<Response> {
    settle(&app, &operator, second_factor::remove(&app, &operator, posted.text("current")).await, Done::SAVED).await
}

pub async fn create_token(app: App, operator: Operator, Form(posted): Form) -> Result<Response> {
    let expires_in_days = optional("days", posted.text("days"))?;
    let terms = TokenTerms {
        client: posted.text("client").into(),
        write: posted.has("write"),
        mcp: posted.has("mcp"),
        expires_in_days,
    };
    match profile::create_token(&app, &operator, posted.text("current"), terms).await {
        Ok(issued) => render(&app, &operator, Reply::to(&operator, HERE), Posted::default(), Some(issued)).await,
        Err(error) => retry(&app, &operator, posted, error).await,
    }
}

pub async fn revoke_token(app: App, operator: Operator, Path(id): Path<String>) -> Result<Response> {
    settle(&app, &operator, credentials::revoke(&app, &operator, &id).await, Done::REVOKED).await
}

pub async fn end_sign_ins(app: App, operator: Operator, Form(posted): Form) -> Result<Response> {
    settle(
        &app,
        &operator,
        profile::end_sign_ins(&app, &operator, optional("id", posted.text("id"))?).await,
        Done::SAVED,
    )
    .await
}
