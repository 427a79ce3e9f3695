//! Proofs have private fields, so the only way to one is through the check.

use std::marker::PhantomData;

use weir_model::Action;

use super::{INSUFFICIENT_SCOPE, Operator, Via, to};
use crate::error::{Error, Result};
use crate::store::NewAudit;

pub trait Right: Send + Sync + 'static {
    const ACTION: Action;
}

/// Proof that an operator has the right `R`. Every operation takes one, reads included.
pub struct Authorized<R> {
    operator: Operator,
    may_see_payloads: bool,
    right: PhantomData<R>,
}

/// A passed check, whose action is not yet a type.
#[derive(Clone, Debug)]
pub struct Grant {
    operator: Operator,
    action: Action,
}

impl Grant {
    pub(super) fn check(operator: &Operator, action: Action) -> Result<Self> {
        if operator.role < action.role() {
            let detail =
                format!("This needs the {} role, and you are a {}. Ask an Owner for it.", action.role(), operator.role);
            return Err(Error::forbidden("role_required", detail));
        }
        let is_read_only = matches!(operator.via, Via::Token { write: false, .. } | Via::Mcp { write: false, .. });
        if is_read_only && !action.is_read_only() {
            let code = if matches!(operator.via, Via::Mcp { is_scoped: true, .. }) {
                INSUFFICIENT_SCOPE
            } else {
                "read_only_token"
            };
            return Err(Error::forbidden(code, "This token is read-only. Use one that may write."));
        }
        Ok(Self { operator: operator.clone(), action })
    }

    pub fn into_proof<R: Right>(self) -> Result<Authorized<R>> {
        if self.action != R::ACTION {
            return Err(Error::internal(format!("{} was granted, but {} is wanted", self.action, R::ACTION)));
        }
        Ok(Authorized { operator: self.operator, may_see_payloads: true, right: PhantomData })
    }
}

impl<R: Right> Authorized<R> {
    /// Whoever can run the binary against the database owns the installation.
    pub fn command_line() -> Self {
        Self { operator: Operator::command_line(), may_see_payloads: true, right: PhantomData }
    }

    pub fn operator(&self) -> &Operator {
        &self.operator
    }

    /// The row to commit together with what this right is used for.
    pub fn audit(&self) -> NewAudit {
        self.operator.audit(R::ACTION)
    }

    /// Whoever may do anything may also look.
    pub fn viewing(&self) -> Authorized<to::View> {
        Authorized { operator: self.operator.clone(), may_see_payloads: self.may_see_payloads, right: PhantomData }
    }

    /// Reads with this proof neither return a payload nor match one.
    pub fn without_payloads(self) -> Self {
        Self { may_see_payloads: false, ..self }
    }

    pub fn may_see_payloads(&self) -> bool {
        self.may_see_payloads
    }
}
