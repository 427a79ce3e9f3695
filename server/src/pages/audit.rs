use std::sync::Arc;

use axum::extract::State;
use leptos::view;
use weir_app::forms::PageQuery;
use weir_app::pages::audit::{AuditListPage, AuditQuery};
use weir_model::AuditFilter;

use super::forms::Form;
use crate::error::Result;
use crate::http::Page;
use crate::recovery::{Audits, Paging};
use crate::rights::{Authorized, to};

pub async fn page(
    State(audits): State<Arc<Audits>>,
    by: Authorized<to::View>,
    Form(query): Form<AuditQuery>,
    Form(PageQuery { page }): Form<PageQuery>,
) -> Result<Page> {
    let filter = AuditFilter {
        auditor_name: query.who.clone(),
        audit_type: query.action,
        endpoint_id: query.endpoint.clone(),
        event_id: query.event.clone(),
        ..AuditFilter::default()
    };
    let found = audits.search(&by, filter, &Paging::after(page)).await?;
    Ok(Page::new(move || view! { <AuditListPage query=&query found=&found/> }))
}
