use std::sync::Arc;

use axum::extract::State;
use leptos::view;
use weir_app::pages::admin::security::{ErrorMaskingForm, RequireFactorForm, SecurityPage};

use crate::accounts::Security;
use crate::error::Result;
use crate::http::Page;
use crate::pages::forms::{Done, Form, Outcome};
use crate::rights::{Authorized, to};

pub async fn page(State(security): State<Arc<Security>>, by: Authorized<to::ViewAdministration>) -> Result<Page> {
    let report = security.report(&by).await?;
    Ok(Page::new(move || view! { <SecurityPage report=&report/> }))
}

pub async fn require_factor(
    State(security): State<Arc<Security>>,
    by: Authorized<to::ManageSettings>,
    Form(form): Form<RequireFactorForm>,
) -> Result<Outcome> {
    security.require_second_factor(&by, form.required).await?;
    Ok(Outcome::at("/admin/security").saying(Done::Saved))
}

pub async fn end_sign_ins(State(security): State<Arc<Security>>, by: Authorized<to::ManageUsers>) -> Result<Outcome> {
    security.end_all_sign_ins(&by).await?;
    Ok(Outcome::at("/admin/security").saying(Done::SignedOut))
}

pub async fn mask_all_errors(
    State(security): State<Arc<Security>>,
    by: Authorized<to::ManageSettings>,
    Form(form): Form<ErrorMaskingForm>,
) -> Result<Outcome> {
    security.mask_all_errors(&by, form.is_on).await?;
    Ok(Outcome::at("/admin/security").saying(Done::Saved))
}
