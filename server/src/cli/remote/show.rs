//! `weir show` describes whatever an id names.

use anyhow::{Result, bail, ensure};
use serde_json::json;
use weir_model::{Message, MessageRef};

use super::client::{Answer, Client};
use super::environment::trim_pasted;
use super::lookup::{self, Found};
use super::paging::{Limit, List};
use super::{failures, jobs, messages};
use crate::cli::output::{Format, note};

#[derive(clap::Args)]
pub struct Show {
    /// The id of a message, an event, a failure group or a job, or its link in the console. Any other id is searched for
    id: String,
    #[command(flatten)]
    format: Format,
}

pub async fn run(client: &Client, Show { id, format }: Show) -> Result<()> {
    let id = trim_pasted(&id);
    ensure!(!id.is_empty(), "The id is empty. `weir search` and `weir failures` list ids.");
    let Answer::<Vec<Message>> { record: found, json } = match lookup::find(client, id).await? {
        Some(Found::Message(at)) => return message(client, &at, format).await,
        Some(Found::Group(it)) => return format.print(&it.json, || failures::describe(client, &it.record)),
        Some(Found::Job(it)) => return format.print(&it.json, || jobs::describe(client, &it.record)),
        Some(Found::Event(messages)) => messages,
        // It may be a session, a correlation id, an order number, or the start of an id.
        None => {
            note("No message, event, group or job has exactly that id, so it is searched for.");
            List::Messages(json!({"text": id})).read(client, Limit::DEFAULT).await?
        }
    };
    match found.as_slice() {
        [] => bail!(
            "Nothing that you may see has the id {id:?}. Give a whole id from `weir search`, `weir failures` or `weir jobs`. \
             Old resolved messages and old jobs are deleted."
        ),
        [only] => message(client, &only.into(), format).await,
        _ => {
            note("There are several messages. Give the id of one to see more.");
            format.print(&json, || messages::list(&found))
        }
    }
}

async fn message(client: &Client, at: &MessageRef, format: Format) -> Result<()> {
    let Answer { record, json } = client.get(&messages::path(at)).await?;
    format.print(&json, || messages::describe(client, &record))
}
