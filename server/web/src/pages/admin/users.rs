//! These handlers serve the pages where an Owner invites users and manages their roles, access and tokens.

use std::sync::Arc;

use axum::extract::State;
use leptos::view;
use weir_access::accounts::{Credentials, OneTimeLinks, Teams, TokenRate, UserChange, Users};
use weir_access::rights::to;
use weir_app::pages::admin::rights::{RevealRightForm, RightsPage};
use weir_app::pages::admin::users::{InviteForm, NewLink, RoleForm, TokenRateForm, UsersPage};
use weir_common::precondition::Precondition;
use weir_model::{CredentialId, PasswordLink, Role, UserId};

use crate::http::Result;
use crate::http::extract::{Path, Require};
use crate::pages::forms::{FlashKey, Form, OneTimeContent, Original, Outcome};
use crate::pages::{Page, Renderer};

const HERE: &str = "/admin/users";

pub async fn page(
    State(users): State<Arc<Users>>,
    State(credentials): State<Arc<Credentials>>,
    State(links): State<Arc<OneTimeLinks>>,
    Require(by): Require<to::ViewAdministration>,
    shown: Option<OneTimeContent>,
    renderer: Renderer,
) -> Result<Page> {
    let users = users.list(&by).await?;
    let tokens = credentials.tokens(&by).await?;
    let new_link = if let Some(OneTimeContent::PasswordLink(link)) = shown { Some(link) } else { None };
    let can_email = links.can_email();
    renderer
        .render(move || view! { <UsersPage users=&users tokens=&tokens new_link=new_link.as_ref() can_email/> })
        .await
}

pub async fn rights(
    State(teams): State<Arc<Teams>>,
    Require(by): Require<to::ViewAdministration>,
    Path(id): Path<UserId>,
    renderer: Renderer,
) -> Result<Page> {
    let rights = teams.rights_of(&by, &id).await?;
    renderer.render(move || view! { <RightsPage rights=&rights/> }).await
}

pub async fn grant_reveal(
    State(users): State<Arc<Users>>,
    Require(by): Require<to::ManageUsers>,
    Path(id): Path<UserId>,
    Form(form): Form<RevealRightForm>,
) -> Result<Outcome> {
    let user = users
        .change(
            &by,
            &id,
            UserChange { may_reveal: Some(form.is_granted), ..UserChange::default() },
            Precondition::Unconditional,
        )
        .await?;
    Ok(Outcome::go_to(weir_model::links::user(&user.id)).with_flash(FlashKey::Saved))
}

pub async fn invite(
    State(users): State<Arc<Users>>,
    State(links): State<Arc<OneTimeLinks>>,
    Require(by): Require<to::ManageUsers>,
    Form(form): Form<InviteForm>,
) -> Result<Outcome> {
    let user = users.add(&by, &form.email, form.role, None).await?;
    if !form.sends_email {
        return Ok(Outcome::go_to(HERE).with_content(shown_link(links.password_link(&by, &user.id).await?)));
    }
    let invitation = links.email_invitation(&by, &user.id).await?;
    Ok(match &invitation.email_error {
        Some(why) => {
            tracing::warn!(target: "weir::pages", why, "an invitation could not be emailed");
            Outcome::go_to(HERE).with_flash(FlashKey::NotEmailed).with_content(shown_link(invitation))
        }
        None => Outcome::go_to(HERE).with_flash(FlashKey::Emailed),
    })
}

pub async fn password_link(
    State(links): State<Arc<OneTimeLinks>>,
    Require(by): Require<to::ManageUsers>,
    Path(id): Path<UserId>,
) -> Result<Outcome> {
    Ok(Outcome::go_to(HERE).with_content(shown_link(links.password_link(&by, &id).await?)))
}

fn shown_link(made: PasswordLink) -> OneTimeContent {
    OneTimeContent::PasswordLink(NewLink { email: made.user.email, url: made.link })
}

pub async fn change_role(
    State(users): State<Arc<Users>>,
    Require(by): Require<to::ManageUsers>,
    Path(id): Path<UserId>,
    Form(form): Form<RoleForm>,
    Original(seen): Original<RoleForm>,
) -> Result<Outcome> {
    users
        .change(&by, &id, UserChange { role: Some(form.role), ..UserChange::default() }, seen.map(|seen| seen.role))
        .await?;
    let has_lost_this_page = id == by.operator().user_id && form.role < Role::Owner;
    Ok(Outcome::go_to(if has_lost_this_page { "/" } else { HERE }).with_flash(FlashKey::Saved))
}

pub async fn disable(
    State(users): State<Arc<Users>>,
    Require(by): Require<to::ManageUsers>,
    Path(id): Path<UserId>,
) -> Result<Outcome> {
    users
        .change(&by, &id, UserChange { disabled: Some(true), ..UserChange::default() }, Precondition::Unconditional)
        .await?;
    Ok(Outcome::go_to(HERE).with_flash(FlashKey::Saved))
}

pub async fn enable(
    State(users): State<Arc<Users>>,
    Require(by): Require<to::ManageUsers>,
    Path(id): Path<UserId>,
) -> Result<Outcome> {
    users
        .change(&by, &id, UserChange { disabled: Some(false), ..UserChange::default() }, Precondition::Unconditional)
        .await?;
    Ok(Outcome::go_to(HERE).with_flash(FlashKey::Saved))
}

pub async fn unlock(
    State(users): State<Arc<Users>>,
    Require(by): Require<to::ManageUsers>,
    Path(id): Path<UserId>,
) -> Result<Outcome> {
    users.unlock(&by, &id).await?;
    Ok(Outcome::go_to(HERE).with_flash(FlashKey::Unlocked))
}

pub async fn reset_factor(
    State(users): State<Arc<Users>>,
    Require(by): Require<to::ManageUsers>,
    Path(id): Path<UserId>,
) -> Result<Outcome> {
    users.reset_second_factor(&by, &id).await?;
    Ok(Outcome::go_to(HERE).with_flash(FlashKey::Saved))
}

pub async fn revoke_token(
    State(credentials): State<Arc<Credentials>>,
    Require(by): Require<to::ManageCredentials>,
    Path(id): Path<CredentialId>,
) -> Result<Outcome> {
    credentials.revoke(&by, &id).await?;
    Ok(Outcome::go_to(HERE).with_flash(FlashKey::Revoked))
}

pub async fn set_token_rate(
    State(credentials): State<Arc<Credentials>>,
    Require(by): Require<to::ManageCredentials>,
    Path(id): Path<CredentialId>,
    Form(TokenRateForm { requests_per_minute }): Form<TokenRateForm>,
) -> Result<Outcome> {
    credentials.set_token_rate(&by, &id, TokenRate { requests_per_minute }).await?;
    Ok(Outcome::go_to("/admin/users").with_flash(FlashKey::Saved))
}
