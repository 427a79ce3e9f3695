//! These handlers serve the security page and its forms: address rules, rate limits, error masking, sign-ins, locked
//! accounts and the second-factor requirement.

use std::sync::Arc;

use axum::extract::State;
use leptos::view;
use weir_access::accounts::{Security, Users};
use weir_access::limits::{AddressRuleTerms, Limits};
use weir_access::rights::to;
use weir_app::pages::admin::security::{AddressRuleForm, ErrorMaskingForm, LimitForm, RequireFactorForm, SecurityPage};
use weir_edge::Clock;
use weir_model::{AddressRuleId, Timestamp, UserId};

use crate::http::Result;
use crate::http::extract::{Path, Require};
use crate::pages::forms::{FlashKey, Form, Outcome};
use crate::pages::{Page, Renderer};

pub async fn page(
    State(security): State<Arc<Security>>,
    Require(by): Require<to::ViewAdministration>,
    renderer: Renderer,
) -> Result<Page> {
    let report = security.report(&by).await?;
    renderer.render(move || view! { <SecurityPage report=&report/> }).await
}

pub async fn require_factor(
    State(security): State<Arc<Security>>,
    Require(by): Require<to::ManageSettings>,
    Form(form): Form<RequireFactorForm>,
) -> Result<Outcome> {
    security.require_second_factor(&by, form.required).await?;
    Ok(Outcome::go_to("/admin/security").with_flash(FlashKey::Saved))
}

pub async fn end_sign_ins(
    State(security): State<Arc<Security>>,
    Require(by): Require<to::ManageUsers>,
) -> Result<Outcome> {
    security.end_all_sign_ins(&by).await?;
    Ok(Outcome::go_to("/admin/security").with_flash(FlashKey::SignedOut))
}

pub async fn unlock(
    State(users): State<Arc<Users>>,
    Require(by): Require<to::ManageUsers>,
    Path(id): Path<UserId>,
) -> Result<Outcome> {
    users.unlock(&by, &id).await?;
    Ok(Outcome::go_to("/admin/security").with_flash(FlashKey::Unlocked))
}

pub async fn mask_all_errors(
    State(security): State<Arc<Security>>,
    Require(by): Require<to::ManageSettings>,
    Form(form): Form<ErrorMaskingForm>,
) -> Result<Outcome> {
    security.mask_all_errors(&by, form.is_on).await?;
    Ok(Outcome::go_to("/admin/security").with_flash(FlashKey::Saved))
}

pub async fn add_address_rule(
    State(limits): State<Arc<Limits>>,
    State(clock): State<Clock>,
    Require(by): Require<to::ManageSettings>,
    Form(AddressRuleForm { network, action, reason, hours }): Form<AddressRuleForm>,
) -> Result<Outcome> {
    let expires_at = hours.map(|hours| Timestamp(clock.unix_ms()).plus_seconds(i64::from(hours) * Timestamp::HOUR));
    limits.put_address_rule(&by, None, AddressRuleTerms { network, action, reason, expires_at }).await?;
    Ok(Outcome::go_to("/admin/security").with_flash(FlashKey::RuleAdded))
}

pub async fn delete_address_rule(
    State(limits): State<Arc<Limits>>,
    Require(by): Require<to::ManageSettings>,
    Path(id): Path<AddressRuleId>,
) -> Result<Outcome> {
    limits.delete_address_rule(&by, &id).await?;
    Ok(Outcome::go_to("/admin/security").with_flash(FlashKey::Removed))
}

pub async fn lower_limit(
    State(limits): State<Arc<Limits>>,
    Require(by): Require<to::ManageSettings>,
    Form(form): Form<LimitForm>,
) -> Result<Outcome> {
    limits.set_window_limit(&by, &form.policy, Some(form.permit_limit)).await?;
    Ok(Outcome::go_to("/admin/security").with_flash(FlashKey::LimitChanged))
}

pub async fn restore_limit(
    State(limits): State<Arc<Limits>>,
    Require(by): Require<to::ManageSettings>,
    Path(policy): Path<String>,
) -> Result<Outcome> {
    limits.set_window_limit(&by, &policy, None).await?;
    Ok(Outcome::go_to("/admin/security").with_flash(FlashKey::LimitChanged))
}
