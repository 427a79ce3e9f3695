use std::sync::Arc;

use axum::extract::State;
use leptos::view;
use weir_app::links;
use weir_app::pages::editor::{EditForm, EditorPage};
use weir_model::MessageRef;

use super::forms::{Done, Form, Outcome, Shown};
use crate::error::Result;
use crate::http::Page;
use crate::http::extract::Path;
use crate::recovery::{Messages, Recovery};
use crate::rights::{Authorized, to};

pub async fn page(
    State(messages): State<Arc<Messages>>,
    by: Authorized<to::ResubmitWithChanges>,
    Path(at): Path<MessageRef>,
    Form(sent): Form<EditForm>,
    shown: Option<Shown>,
) -> Result<Page> {
    let detail = messages.detail(&by.viewing(), &at).await?;
    let fits_schema = matches!(shown, Some(Shown::EditThatFits));
    Ok(Page::new(move || view! { <EditorPage at=&at detail=&detail edited=&sent.content fits_schema/> }))
}

pub async fn submit(
    State(recovery): State<Arc<Recovery>>,
    by: Authorized<to::ResubmitWithChanges>,
    Path(at): Path<MessageRef>,
    Form(form): Form<EditForm>,
) -> Result<Outcome> {
    // Browsers send a textarea's line ends as CRLF, whatever they were.
    let content = form.content.replace("\r\n", "\n");
    if form.is_review {
        recovery.check_edit(&by, &at, content).await?;
        return Ok(Outcome::at(format!("{}/edit", links::message_at(&at))).showing(Shown::EditThatFits));
    }
    recovery.edit(&by, &at, content, form.reason.as_deref()).await?;
    Ok(Outcome::at(links::message_at(&at)).saying(Done::Resubmitted))
}
