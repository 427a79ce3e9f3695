use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use leptos::view;
use weir_app::links::with_query;
use weir_app::pages::account::entrance::{CodeForm, CodePage, Destination, LoginForm, LoginPage};

use super::browser::{Browser, local_path};
use crate::accounts::{Links, Lockout, SecondFactor, SingleSignOn, Stage, Visitor};
use crate::error::Result;
use crate::http::Page;
use crate::pages::forms::{Form, Outcome};

const LOGIN: &str = "/account/login";

pub async fn login_page(
    State(links): State<Arc<Links>>,
    State(single_sign_on): State<Option<Arc<SingleSignOn>>>,
    Form(Destination { return_to }): Form<Destination>,
) -> Page {
    let has_single_sign_on = single_sign_on.is_some();
    let has_users = links.has_users();
    Page::new(move || view! { <LoginPage return_to=local_path(&return_to) has_single_sign_on has_users/> })
}

pub async fn login(
    State(lockout): State<Arc<Lockout>>,
    browser: Browser,
    Form(destination): Form<Destination>,
    Form(form): Form<LoginForm>,
) -> Result<Outcome> {
    let user = lockout.check_password(browser.client, &form.email, &form.password).await?;
    let return_to = local_path(&destination.return_to);
    if user.has_second_factor {
        browser.sign_in(&user.id, Stage::OwesCode).await?;
        return Ok(Outcome::at(with_query("/account/code", &[(Destination::return_to().name, return_to)])));
    }
    browser.sign_in(&user.id, Stage::Complete).await?;
    Ok(Outcome::at(return_to))
}

pub async fn code_page(
    visitor: Option<Extension<Visitor>>,
    Form(Destination { return_to }): Form<Destination>,
) -> Response {
    match visitor {
        Some(Extension(Visitor::OwesCode { .. })) => {
            Page::new(move || view! { <CodePage return_to=&return_to/> }).into_response()
        }
        _ => Redirect::to(LOGIN).into_response(),
    }
}

pub async fn code(
    State(second_factor): State<Arc<SecondFactor>>,
    browser: Browser,
    visitor: Option<Extension<Visitor>>,
    Form(destination): Form<Destination>,
    Form(form): Form<CodeForm>,
) -> Result<Outcome> {
    let Some(Extension(Visitor::OwesCode { user_id })) = visitor else { return Ok(Outcome::at(LOGIN)) };
    second_factor.check(browser.client, &user_id, &form.code).await?;
    browser.sign_in(&user_id, Stage::Complete).await?;
    Ok(Outcome::at(local_path(&destination.return_to)))
}

pub async fn logout(browser: Browser) -> Result<Outcome> {
    browser.sign_out().await?;
    Ok(Outcome::at(LOGIN))
}
