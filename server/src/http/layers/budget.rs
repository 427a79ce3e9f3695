//! Spends from a named window.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use weir_edge::Refusal;

use crate::http::Arrival;
use crate::limits::{Budget, Limits};
use crate::rights::Caller;

#[derive(Clone)]
pub struct Spending {
    pub budget: Budget,
    pub limits: Arc<Limits>,
}

pub async fn spend(
    State(Spending { budget, limits }): State<Spending>,
    arrival: Arrival,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let partition = match request.extensions().get::<Caller>() {
        Some(Caller::Operator(operator)) if budget == Budget::Mcp => operator.mcp_partition(),
        Some(caller) => caller.partition(),
        None => limits.address_partition(&arrival.client),
    };
    let allowance = limits.spend(budget, &partition).await?;
    let mut response = next.run(request).await;
    // A sprayer is not told how to pace itself.
    if let Some(allowance) = allowance.filter(|_| budget != Budget::Login) {
        allowance.describe(response.headers_mut());
    }
    Ok(response)
}
