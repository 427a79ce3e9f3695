//! What operators do to their own account.

use weir_model::{Action, Issued};

use super::credentials::{self, TokenTerms};
use super::{Operator, lockout, users};
use crate::app::App;
use crate::error::{Error, Result};

pub async fn change_password(app: &App, operator: &Operator, current: &str, new: &str) -> Result<()> {
    if lockout::confirm(app, operator, current).await?.user.issuer.is_some() {
        return Err(Error::conflict(
            "external_user",
            "You sign in through single sign-on. Change your password there.",
        ));
    }
    let hash = users::hash_new_password(app, &operator.email, new).await?;
    let change = users::edit(app, operator, Action::ManageOwnAccount, &operator.user_id, move |account| {
        account.password_hash = Some(hash);
        Ok("Changed their password".into())
    });
    change.await.map(drop)
}

pub async fn create_token(app: &App, operator: &Operator, password: &str, terms: TokenTerms) -> Result<Issued> {
    lockout::confirm(app, operator, password).await?;
    credentials::create_token(app, operator, &operator.user_id, terms).await
}

/// Ends one of the operator's sign-ins, or with no id all but the one in use.
pub async fn end_sign_ins(app: &App, operator: &Operator, id: Option<String>) -> Result<()> {
    let audit = operator.authorize(app, Action::ManageOwnAccount).await?;
    let operator = operator.clone();
    app.store
        .write(move |tx| async move {
            let Some(id) = id else {
                tx.delete_sign_ins(&operator.user_id, operator.sign_in_id()).await?;
                return tx.audit(audit.saying("Ended their other sign-ins")).await;
            };
            let own = tx.sign_in(&id).await?.filter(|sign_in| sign_in.user_id == operator.user_id);
            let own = own.ok_or_else(|| Error::conflict("sign_in_ended", "That sign-in has ended already."))?;
            tx.delete_sign_in(&id).await?;
            tx.audit(audit.saying(format!("Ended their sign-in from {}", own.address))).await
        })
        .await
}
