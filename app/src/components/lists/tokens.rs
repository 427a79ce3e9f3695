use leptos::prelude::*;
use weir_model::Credential;

use crate::components::*;

#[component]
pub fn TokenCells<'a>(token: &'a Credential, revoke_action: String) -> AnyView {
    let door = if token.mcp { "MCP" } else { "API" };
    let access = if token.write { "read and write" } else { "read-only" };
    view! {
        <Cell column="Application">
            <Stacked>{token.client.clone()}<Beneath slot>{token.id.clone()}</Beneath></Stacked>
        </Cell>
        <Cell column="Access">{format!("{door}, {access}")}</Cell>
        <Cell column="Last used" wide_only=true><Ago at=token.last_used_at/></Cell>
        <Cell column="Expires"><Expiry at=token.expires_at/></Cell>
        <Cell column="Actions" right=true>
            <ConfirmedButton action=revoke_action label="Revoke">"It stops working at once."</ConfirmedButton>
        </Cell>
    }
    .into_any()
}
