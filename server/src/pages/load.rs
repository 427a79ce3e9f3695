//! Gathers each view's data, and hands it to its page.

use weir_app::pages::{admin, audit, endpoints, event_types, failures, jobs, message, messages, overview};
use weir_app::{Context, Page};
use weir_model::{AuditFilter, Issued, MessageFilter, MessageRef, Status};

use super::optional;
use super::view::View;
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::{credentials, oidc, users};
use crate::limits::{mcp_access, report};
use crate::recovery::{self as operations, Paging, groups, overview as health, search};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parts {
    All,
    /// For a circuit, which need not read payloads.
    Live,
}

pub async fn page(app: &App, context: &Context, view: &View, parts: Parts) -> Result<Page> {
    Ok(match view {
        View::Overview(range) => {
            let (summary, activity) = (health::overview(app).await?, health::activity(app, *range, None).await?);
            overview::page(context, &summary, &activity, *range)
        }
        View::Failures(paging) => {
            let failed = MessageFilter { status: Some(Status::FAILURES.into()), ..MessageFilter::default() };
            let latest = search::messages(app, failed, &Paging::first(10)).await?.messages;
            failures::list(context, &groups::list(app, paging).await?, &app.store.latest_jobs(5).await?, &latest)
        }
        View::Group(id, paging) => {
            let members = MessageFilter { failure_group_id: Some(id.clone()), ..MessageFilter::default() };
            failures::group(context, &groups::find(app, id).await?, &search::messages(app, members, paging).await?)
        }
        View::Job(id) => jobs::show(context, &operations::jobs::find(app, id).await?),
        View::Messages(query) => message_list(app, context, query).await?,
        View::Message(at) => one_message(app, context, at, parts).await?,
        View::Session(id, paging) => session(app, context, id, paging).await?,
        View::Endpoints => endpoints::list(context, &health::overview(app).await?.endpoints),
        View::Endpoint(id, range) => endpoints::show(
            context,
            &health::endpoint(app, id).await?,
            &health::activity(app, *range, Some(id)).await?,
            *range,
        ),
        View::EventTypes => event_types::list(&health::event_types(app, None).await?),
        View::EventType(id) => {
            let summary = health::event_types(app, Some(id)).await?.pop();
            let missing = || Error::not_found("event_type_not_found", "No agent has defined this event type yet.");
            let (event_type, summary) = app.store.event_type(id).await?.zip(summary).ok_or_else(missing)?;
            event_types::show(&event_type, &summary)
        }
        View::Audit(query) => audits(app, query).await?,
        View::Users => users(app, context, None).await?,
        View::Agents => agents(app, context, None).await?,
        View::Agent(id) => agent(app, context, id, None).await?,
        View::Security => admin::security::page(&report::security(app).await?),
        View::Mcp => {
            let activity =
                search::audits(app, AuditFilter { via_mcp: Some(true), ..AuditFilter::default() }, &Paging::first(20))
                    .await?;
            admin::mcp::page(
                context,
                mcp_access::current(app),
                mcp_access::ceiling(app),
                &activity.audits,
                &oidc::mcp_resource(app),
            )
        }
    })
}

async fn message_list(app: &App, context: &Context, query: &messages::Query) -> Result<Page> {
    let statuses = query.status.split(',').filter_map(|status| optional("status", status).transpose());
    let filter = MessageFilter {
        text: Some(query.q.clone()),
        status: Some(statuses.collect::<Result<_>>()?),
        endpoint_id: Some(query.endpoint.clone()),
        event_type_id: optional("type", &query.event_type)?.map(|event_type| vec![event_type]),
        session_id: Some(query.session.clone()),
        enqueued_at_from: optional("from", &query.from)?,
        enqueued_at_to: optional("to", &query.to)?,
        ..MessageFilter::default()
    };
    let found = search::messages(app, filter, &Paging::from(Some(query.page.clone()))).await?;
    Ok(messages::list(context, query, &found, app.store.routing().endpoint_ids(), app.settings.retention_days))
}

async fn one_message(app: &App, context: &Context, at: &MessageRef, parts: Parts) -> Result<Page> {
    let detail = search::detail(app, at, parts == Parts::All).await?;
    let (endpoint, event_type) = (&detail.message.endpoint_id, &detail.message.event_type_id);
    let paused = operations::endpoints::find(app, endpoint).is_ok_and(|endpoint| endpoint.paused);
    let last_poll_at = app.store.last_poll_for(endpoint, event_type).await?;
    Ok(message::page(context, &detail, message::Surroundings { paused, last_poll_at }))
}

async fn session(app: &App, context: &Context, id: &str, paging: &Paging) -> Result<Page> {
    let found =
        search::messages(app, MessageFilter { session_id: Some(id.to_owned()), ..MessageFilter::default() }, paging)
            .await?;
    let mut leaders = Vec::new();
    for endpoint in std::collections::BTreeSet::from_iter(found.messages.iter().map(|message| &message.endpoint_id)) {
        leaders.extend(app.store.leader(endpoint, id).await?);
    }
    Ok(messages::session(context, id, &found, &leaders))
}

async fn audits(app: &App, query: &audit::Query) -> Result<Page> {
    let filter = AuditFilter {
        auditor_name: optional("who", &query.who)?,
        audit_type: optional("action", &query.action)?,
        endpoint_id: optional("endpoint", &query.endpoint)?,
        event_id: optional("event", &query.event)?,
        ..AuditFilter::default()
    };
    Ok(audit::page(query, &search::audits(app, filter, &Paging::from(Some(query.page.clone()))).await?))
}

pub(super) async fn users(app: &App, context: &Context, link: Option<&str>) -> Result<Page> {
    let tokens = credentials::list(app, credentials::is_token).await?;
    Ok(admin::users::page(context, &users::list(app).await?, &tokens, link))
}

pub(super) async fn agents(app: &App, context: &Context, to_purge: Option<i64>) -> Result<Page> {
    let keys = credentials::list(app, credentials::is_key).await?;
    Ok(admin::agents::page(context, &health::overview(app).await?.endpoints, &keys, to_purge))
}

pub(super) async fn agent(app: &App, context: &Context, id: &str, issued: Option<&Issued>) -> Result<Page> {
    let keys = credentials::list(app, |it| it.endpoint_id.as_deref() == Some(id)).await?;
    Ok(admin::agent::page(context, &health::endpoint(app, id).await?, &keys, issued, &app.settings.base_url()))
}
