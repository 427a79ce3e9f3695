//! Code to paste, with this installation's address and the agent's key in it.

use leptos::prelude::*;
use weir_model::EndpointHealth;

use crate::components::*;

#[component]
pub fn Snippets<'a>(health: &'a EndpointHealth, key: &'a str, url: &'a str) -> AnyView {
    let event_type = health.subscriptions.first().map_or("order.placed", |first| &first.event_type_id);
    let python = format!(
        "from weir_agent import Agent, Message\n\nagent = Agent({url:?}, {key:?})\n\n\n@agent.on({event_type:?})\n\
         def handle(message: Message) -> None:\n    print(message.json())  # Raise to fail it.\n\n\nagent.run()"
    );
    let rust = format!(
        "use weir_agent::{{Agent, Client, Error}};\n\n#[tokio::main]\nasync fn main() -> Result<(), Error> {{\n    \
         let client = Client::new({url:?}, {key:?})?;\n    let agent = Agent::new(client).on({event_type:?}, |message| async move {{\n        \
         println!(\"{{}}\", message.payload); // Return an error to fail it.\n        Ok(())\n    }});\n    agent.run().await\n}}"
    );
    view! {
        <Copyable text=format!("curl -H 'Authorization: Bearer {key}' '{url}/api/agent/receive?waitSeconds=20'")/>
        <details><summary>"A working agent in Python"</summary><Copyable text=python/></details>
        <details><summary>"A working agent in Rust"</summary><Copyable text=rust/></details>
    }
    .into_any()
}
