use leptos::prelude::*;
use weir_model::{Audit, McpAccess};

use crate::components::*;
use crate::{Context, Page};

/// `ceiling` is what the settings allow.
pub fn page(context: &Context, access: McpAccess, ceiling: McpAccess, activity: &[Audit], url: &str) -> Page {
    let limit = |label, name, value: u32, most: u32| {
        let (value, hint) = (context.posted.or(name, value), format!("The settings allow up to {most}."));
        view! { <Field label=label name=name kind="number" value=value hint=hint required=true/> }
    };
    let fields = views![
        ceiling.enabled.then(|| checkbox("Let assistants connect", "enabled", access.enabled)),
        checkbox("Let them read payloads, which may hold personal data", "allowPayloads", access.allow_payloads),
        limit("Requests in each window", "permitLimit", access.permit_limit, ceiling.permit_limit),
        limit(
            "Changes in each window",
            "mutationPermitLimit",
            access.mutation_permit_limit,
            ceiling.mutation_permit_limit
        ),
        submit("Save", "primary"),
    ];
    let snippet = format!(
        "{{\n  \"mcpServers\": {{\n    \"weir\": {{\n      \"type\": \"http\",\n      \"url\": \"{url}\",\n      \
         \"headers\": {{ \"Authorization\": \"Bearer YOUR_TOKEN\" }}\n    }}\n  }}\n}}"
    );
    let how = paragraph((
        "Create a token for MCP on ",
        link("/account/profile", "your profile"),
        ", and paste this into the client.",
    ));
    let off = (!ceiling.enabled)
        .then(|| notice("warn", ("MCP is off in the settings. Set ", mono("Mcp:Enabled"), " to true, and restart.")));
    let none = empty("Nothing yet", "What assistants change, and what they are denied, appears here.");
    Page::new("MCP access")
        .fixed((heading("MCP access", "Assistants can investigate, and act on one message at a time.", vec![]), off))
        .fixed(columns(views![
            panel("Connect a client", padded(views![how, copyable(snippet)])),
            panel("Access", padded(views![post_form("/admin/mcp", "stack", fields)]))
        ]))
        .live("activity", panel("Recent activity", audit_table(activity, none)))
}
