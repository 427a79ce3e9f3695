use leptos::prelude::*;
use weir_model::{Action, Counts};

use super::*;
use crate::context::may;
use crate::format;
use crate::forms::form;

form! {
    pub struct RetireForm {
        /// Sent only if the page said that there was a backlog.
        #[field(name = "skipBacklog")]
        pub skips_backlog: bool,
    }
}

/// For an endpoint or an event type. Its children say what retiring it does.
#[component]
pub fn RetirePanel(#[prop(into)] action: String, counts: Counts, children: Content) -> Option<AnyView> {
    let warning = match counts.unresolved() {
        0 => "It has no unresolved message.".into(),
        count => format!("Its {} will be skipped.", format::count(count, "unresolved message")),
    };
    let panel = view! {
        <Panel title="Retire">
            <Padded>
                <Muted>{children.0}</Muted>
                <Form action layout=Layout::Plain>
                    {(counts.unresolved() > 0).then(|| view! { <Hidden field=RetireForm::skips_backlog() value="true"/> })}
                    <Confirm label="Retire"><p>{warning}</p></Confirm>
                </Form>
            </Padded>
        </Panel>
    };
    may(Action::ManageEndpoints).then(|| panel.into_any())
}
