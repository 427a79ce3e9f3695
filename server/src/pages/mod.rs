//! The browser's door. Pages work with links and forms alone.

pub mod admin_forms;
pub mod api_reference;
pub mod entrance;
pub mod load;
pub mod message_forms;
pub mod profile;
pub mod recovery_forms;
mod reply;
pub mod sso;
pub mod view;

use axum::http::Uri;
use axum::response::Response;
use weir_app::{Context, Posted};

pub use reply::{Done, Reply, error_page};
use view::View;

use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Operator;
use crate::text::cut;

/// Serves any page that a circuit could also show.
pub async fn show(app: App, operator: Operator, uri: Uri) -> Result<Response> {
    let address = uri.path_and_query().map_or("/", |address| address.as_str());
    let page = load::page(&app, &context(&app, &operator, Posted::default()), &View::parse(address)?, load::Parts::All)
        .await?;
    Ok(Reply::to(&operator, address).page(page).await)
}

fn context(app: &App, operator: &Operator, posted: Posted) -> Context {
    Context { role: operator.role, now: app.now(), posted }
}

/// After a form: on to `address` if all went well, or that page again with the error and what was typed.
async fn settle<T>(
    app: &App,
    operator: &Operator,
    posted: Posted,
    address: &str,
    outcome: Result<T>,
    done: Done,
) -> Result<Response> {
    match outcome {
        Ok(_) => Ok(done.at(address)),
        Err(error) => retry(app, operator, posted, address, error).await,
    }
}

async fn retry(app: &App, operator: &Operator, posted: Posted, address: &str, error: Error) -> Result<Response> {
    let reply = Reply::to(operator, address).correcting(error)?;
    Ok(reply
        .page(load::page(app, &context(app, operator, posted), &View::parse(address)?, load::Parts::All).await?)
        .await)
}

/// `None` for an empty field.
fn optional<T: std::str::FromStr<Err: std::fmt::Display>>(name: &str, text: &str) -> Result<Option<T>> {
    let invalid =
        |error| Error::invalid("invalid_parameter", format!("{:?} will not do for {name}: {error}.", cut(text, 100)));
    Some(text.trim()).filter(|text| !text.is_empty()).map(|text| text.parse().map_err(invalid)).transpose()
}

fn required<T: std::str::FromStr<Err: std::fmt::Display>>(posted: &Posted, name: &str) -> Result<T> {
    optional(name, posted.text(name))?.ok_or_else(|| Error::invalid("missing_value", format!("Fill in {name}.")))
}
