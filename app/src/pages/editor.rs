use leptos::prelude::*;
use weir_model::{MessageDetail, MessageRef};

use crate::components::*;
use crate::forms::form;
use crate::{json, links};

/// Leaves room under the payload limit, since the indented text is what gets sent.
const MAX_INDENTED: usize = 512 * 1024;

form! {
    pub struct EditForm {
        #[field(name = "eventContent", label = "Payload")]
        pub content: String,
        #[field(name = "reason", label = "Reason")]
        pub reason: Option<String>,
        /// Checks the edit, and resubmits nothing.
        #[field(name = "review")]
        pub is_review: bool,
    }
}

#[component]
pub fn EditorPage<'a>(
    /// The id that the editor was opened with, so that an edit never lands on a later attempt unseen.
    at: &'a MessageRef,
    detail: &'a MessageDetail,
    /// Empty until the form has been sent.
    edited: &'a str,
    /// Whether that text has just passed the schema.
    fits_schema: bool,
) -> AnyView {
    let message = &detail.message;
    let here = &links::message_at(at);
    let current = json::indent(&detail.event_content, MAX_INDENTED).unwrap_or_else(|_| detail.event_content.clone());
    view! {
        <Page title="Edit and resubmit">
            <Heading title=format!("Edit {}", message.event_type_id)>
                {format!("The edit applies at {} alone, and must fit ", message.endpoint_id)}
                <a href=links::event_type(&message.event_type_id)>"the schema"</a>
                ". History keeps the original."
            </Heading>
            {fits_schema.then(|| view! {
                <Notice tone=Tone::Good>"The edit fits the schema. Nothing has been resubmitted yet."</Notice>
            })}
            {(!edited.is_empty()).then(|| view! {
                <Panel title="Difference"><Difference before=&detail.event_content after=edited/></Panel>
            })}
            <Form action=format!("{here}/edit") layout=Layout::Wide>
                <Textarea field=EditForm::content() value=current/>
                <Input field=EditForm::reason() placeholder="Optional, for the audit"/>
                <Actions>
                    <Button sets=EditForm::is_review()>"Check and show the difference"</Button>
                    <Button emphasis=Emphasis::Primary>"Resubmit with changes"</Button>
                    <LinkButton href=here>"Cancel"</LinkButton>
                </Actions>
            </Form>
        </Page>
    }
    .into_any()
}
