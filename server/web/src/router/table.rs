//! Lists every route once, with its class, its rate-limit policy, who may call it and its handler.
//!
//! `UNLIMITED` means only that no named policy applies. A page still passes the edge's rate and concurrency limits, and
//! every route limits how many requests a caller has in progress.

use axum::http::Method;
use weir_access::limits::RatePolicy;
use weir_access::rights::to::*;

use super::route::{Route, api, exempt, form, hub, page};
use crate::http::LiveRefresh::{EverySecond, Never, OnCommit};
use crate::http::requirement::{Agent, Assistant, Enrolling, Operator, Public};
use crate::http::{CIRCUIT_PATH, Policy, RouteClass, assets, probes};
use crate::{live, mcp};

const GET: Method = Method::GET;
const POST: Method = Method::POST;
const PUT: Method = Method::PUT;
const DELETE: Method = Method::DELETE;
const OPTIONS: Method = Method::OPTIONS;

const UNLIMITED: Option<Policy> = None;
const RECEIVE: Option<Policy> = Some(Policy::Receive);
const PUBLISHING: Option<Policy> = Some(Policy::Window(RatePolicy::Publish));
const ADMIN: Option<Policy> = Some(Policy::Window(RatePolicy::Admin));
const SEARCH: Option<Policy> = Some(Policy::Window(RatePolicy::Search));
const LOGIN: Option<Policy> = Some(Policy::Window(RatePolicy::Login));
const INTELLIGENCE: Option<Policy> = Some(Policy::Window(RatePolicy::Intelligence));
const MCP: Option<Policy> = Some(Policy::Window(RatePolicy::Mcp));

const CLASSIFICATION: &str = "/api/integration-intelligence/failures/{eventId}/{messageId}/classification";

// The paths of pages that contain forms.
const MESSAGE: &str = "/messages/{eventId}/{messageId}";
const EDITOR: &str = "/messages/{eventId}/{messageId}/edit";
const NOTE: &str = "/failures/{id}/notes/{noteId}";
const ENDPOINT: &str = "/endpoints/{endpointId}";
const EVENT_TYPE: &str = "/event-types/{id}";
const PUBLISH: &str = "/event-types/{id}/publish";
const AGENT: &str = "/admin/agents/{endpointId}";
const AGENTS: &str = "/admin/agents";
const USERS: &str = "/admin/users";
const USER: &str = "/admin/users/{id}";
const TEAMS: &str = "/admin/teams";
const TEAM: &str = "/admin/teams/{id}";
const SENSITIVE: &str = "/admin/event-types/{id}/sensitive";
const ALERTING: &str = "/admin/alerts";
const RULE: &str = "/admin/alerts/rules/{id}";
const CHANNEL: &str = "/admin/alerts/channels/{id}";
const BRIDGES: &str = "/admin/bridges";
const BRIDGE_QUEUE: &str = "/admin/bridges/{name}/queues/{queue}";
const PROFILE: &str = "/account/profile";

pub(super) fn routes() -> Vec<Route> {
    [infrastructure(), agent_api(), operator_api(), admin_api(), account_pages(), console_pages(), admin_pages()]
        .into_iter()
        .flatten()
        .collect()
}

#[rustfmt::skip]
fn infrastructure() -> Vec<Route> {
    vec![
        exempt("/health",        probes::alive),
        exempt("/alive",         probes::alive),
        exempt("/ready",         probes::ready),
        exempt("/favicon.ico",   assets::favicon),
        exempt("/static/{file}", assets::file),

        hub("/hubs/grid-events", Operator(View), live::hub::grid_events),
        page(CIRCUIT_PATH, UNLIMITED, Operator(View), live::circuit::open),

        Route::new(RouteClass::Api, GET,     "/api/openapi.json",      UNLIMITED, Public,    crate::api::openapi),
        Route::new(RouteClass::Api, OPTIONS, "/api/agent/cloudevents", UNLIMITED, Public,    crate::api::cloudevents::handshake),
        Route::new(RouteClass::Api, POST,    "/api/sso/logout",        UNLIMITED, Public,    crate::api::sso::back_channel_logout),
        Route::new(RouteClass::Api, POST,    "/mcp",                   MCP,       Assistant, mcp::serve).large_response(),
        Route::new(RouteClass::Api, GET,     "/mcp",                   MCP,       Assistant, mcp::serve).large_response(),
        Route::new(RouteClass::Api, DELETE,  "/mcp",                   MCP,       Assistant, mcp::serve).large_response(),

        page("/.well-known/oauth-protected-resource",     UNLIMITED, Public, mcp::resource_metadata),
        page("/.well-known/oauth-protected-resource/mcp", UNLIMITED, Public, mcp::resource_metadata),
    ]
}

#[rustfmt::skip]
fn agent_api() -> Vec<Route> {
    use crate::api::{agent, cloudevents};
    vec![
        api(GET,  "/api/agent/catalog",       UNLIMITED,  Agent, agent::catalog,       "List endpoints and event types"),
        api(POST, "/api/agent/event-types",   UNLIMITED,  Agent, agent::define,        "Define an event type").large_body(),
        api(POST, "/api/agent/subscribe",     UNLIMITED,  Agent, agent::subscribe,     "Subscribe to an event type"),
        api(POST, "/api/agent/publish",       PUBLISHING, Agent, agent::publish,       "Publish an event").large_body(),
        api(POST, "/api/agent/publish-batch", PUBLISHING, Agent, agent::publish_batch, "Publish events, all or none").large_body(),
        api(POST, "/api/agent/cloudevents",   PUBLISHING, Agent, cloudevents::accept,  "Publish CloudEvents").large_body(),
        api(GET,  "/api/agent/receive",       RECEIVE,    Agent, agent::receive,       "Wait for a message, and lease it"),
        api(GET,  "/api/agent/receive-batch", RECEIVE,    Agent, agent::receive_batch, "Wait for messages, and lease them"),
        api(POST, "/api/agent/renew",         UNLIMITED,  Agent, agent::renew,         "Extend a lease"),
        // An overlong error text is truncated instead of refused, so this body may be large too.
        api(POST, "/api/agent/settle",        UNLIMITED,  Agent, agent::settle,        "Complete or fail a message, or hand it back").large_body(),
        api(POST, "/api/agent/settle-batch",  UNLIMITED,  Agent, agent::settle_batch,  "Settle messages, each on its own").large_body(),
    ]
}

#[rustfmt::skip]
fn operator_api() -> Vec<Route> {
    use crate::api::{alerts, audits, auto_resubmits, classification, endpoints, event_types, groups, incidents, jobs, messages, metrics, proposals};
    vec![
        api(GET,  "/api/overview",                              UNLIMITED,    Operator(View),                endpoints::overview,      "Count messages by endpoint").large_response(),
        api(GET,  "/api/flow",                                  UNLIMITED,    Operator(View),                endpoints::flow,          "Say who publishes what, and who gets it").large_response(),
        api(GET,  "/api/alerts",                                UNLIMITED,    Operator(View),                alerts::open,             "List open alerts"),
        api(GET,  "/api/alerts/resolved",                       UNLIMITED,    Operator(View),                alerts::closed,           "List the last 50 alerts that have closed"),
        api(GET,  "/api/alerts/silenced",                       UNLIMITED,    Operator(View),                alerts::still_silenced,   "List closed alerts whose silence goes on"),
        api(POST, "/api/alerts/{id}/acknowledge",               UNLIMITED,    Operator(Acknowledge),         alerts::acknowledge,      "Say that you are on an alert"),
        api(POST, "/api/alerts/{id}/take-over",                 UNLIMITED,    Operator(Acknowledge),         alerts::take_over,        "Take over an alert that somebody else is on"),
        api(POST, "/api/alerts/{id}/unacknowledge",             UNLIMITED,    Operator(Acknowledge),         alerts::unacknowledge,    "Undo an acknowledgement"),
        api(POST, "/api/alerts/{id}/silence",                   UNLIMITED,    Operator(Silence),             alerts::silence,          "Silence an alert for a time"),
        api(POST, "/api/messages/search",                       SEARCH,       Operator(View),                messages::search,         "Search messages"),
        api(POST, "/api/messages/export",                       SEARCH,       Operator(Export),              messages::export,         "Export all that a search finds"),
        api(POST, "/api/audits/search",                         SEARCH,       Operator(View),                audits::search,           "Search audits"),
        api(GET,  "/api/event/{eventId}/{messageId}",           UNLIMITED,    Operator(View),                messages::detail,         "Read a message").large_response(),
        api(GET,  "/api/event/chain/{eventId}/{messageId}",     UNLIMITED,    Operator(View),                messages::chain,          "Read a message's chain").large_response(),
        api(POST, "/api/event/reveal/{eventId}/{messageId}",    SEARCH,       Operator(Reveal),              messages::reveal,         "Read a message without its masks, if granted that").large_response(),
        api(POST, "/api/event/resubmit/{eventId}/{messageId}",  UNLIMITED,    Operator(Resubmit),            messages::resubmit,       "Resubmit a failed message"),
        api(POST, "/api/event/skip/{eventId}/{messageId}",      UNLIMITED,    Operator(Skip),                messages::skip,           "Skip a message"),
        api(POST, "/api/event/send-now/{eventId}/{messageId}",  UNLIMITED,    Operator(SendNow),             messages::send_now,       "Send a scheduled message now"),
        api(POST, "/api/event/take-back/{eventId}/{messageId}", UNLIMITED,    Operator(TakeBack),            messages::take_back,      "End a lease, though its agent may still be working"),
        api(POST, "/api/event/change/{eventId}/{messageId}",    UNLIMITED,    Operator(ResubmitWithChanges), messages::change,         "Edit and resubmit").large_body(),
        api(POST, "/api/event/report/{eventId}/{messageId}",    UNLIMITED,    Operator(Report),              messages::report,         "Mark a message as reported"),
        api(POST, "/api/endpoints/{endpointId}/pause",          UNLIMITED,    Operator(Pause),               endpoints::pause,         "Pause delivery"),
        api(POST, "/api/endpoints/{endpointId}/resume",         UNLIMITED,    Operator(Resume),              endpoints::resume,        "Resume delivery"),
        api(POST, "/api/endpoints/{endpointId}/breaker/probe",  UNLIMITED,    Operator(ControlBreaker),      endpoints::probe_breaker, "Let an open breaker probe now"),
        api(POST, "/api/endpoints/{endpointId}/breaker/close",  UNLIMITED,    Operator(ControlBreaker),      endpoints::close_breaker, "Close an open breaker now"),
        api(GET,  "/api/event-types/{id}",                      UNLIMITED,    Operator(View),                event_types::find,        "Read an event type and its versions").large_response(),
        api(POST, "/api/event-types/{id}/publish",              UNLIMITED,    Operator(Publish),             event_types::publish,     "Publish an event by hand").large_body(),
        api(GET,  "/api/retired/endpoints",                     UNLIMITED,    Operator(View),                endpoints::retired,       "List retired endpoints"),
        api(GET,  "/api/retired/event-types",                   UNLIMITED,    Operator(View),                event_types::retired,     "List retired event types"),
        api(GET,  "/api/failure-groups",                        UNLIMITED,    Operator(View),                groups::list,             "List failure groups, open or resolved").large_response(),
        api(GET,  "/api/failure-groups/{id}",                   UNLIMITED,    Operator(View),                incidents::find,          "Read a group, with its timeline and summary").large_response(),
        api(GET,  "/api/failure-groups/{id}/former-messages",   UNLIMITED,    Operator(View),                incidents::former_messages, "List the messages that were in a group").large_response(),
        api(PUT,  "/api/failure-groups/{id}/assignment",        UNLIMITED,    Operator(Annotate),            incidents::assign,        "Set a group's assignee and ticket"),
        api(PUT,  "/api/failure-groups/{id}/hold",              UNLIMITED,    Operator(Annotate),            incidents::hold,          "Put a group on hold, or end that"),
        api(POST, "/api/failure-groups/{id}/notes",             UNLIMITED,    Operator(Annotate),            incidents::add_note,      "Add a note to a group"),
        api(PUT,  "/api/failure-groups/{id}/notes/{noteId}",    UNLIMITED,    Operator(Annotate),            incidents::edit_note,     "Change a note"),
        api(DELETE, "/api/failure-groups/{id}/notes/{noteId}",  UNLIMITED,    Operator(Annotate),            incidents::delete_note,   "Delete a note"),
        api(POST, "/api/failure-groups/{id}/preview",           UNLIMITED,    Operator(StartJob),            groups::preview,          "Say what resubmitting or skipping a group would touch"),
        api(POST, "/api/failure-groups/{id}/resubmit",          UNLIMITED,    Operator(StartJob),            groups::resubmit,         "Resubmit a group"),
        api(POST, "/api/failure-groups/{id}/skip",              UNLIMITED,    Operator(StartJob),            groups::skip,             "Skip a group"),
        api(POST, "/api/failure-groups/{id}/merge",             UNLIMITED,    Operator(Regroup),             groups::merge,            "Merge a group into another"),
        api(POST, "/api/failure-groups/{id}/split",             UNLIMITED,    Operator(Regroup),             groups::split,            "Split a group by event type"),
        api(POST, "/api/failure-groups/{id}/restore",           UNLIMITED,    Operator(Regroup),             groups::restore,          "End a merge or a split, for later failures"),
        api(PUT,  "/api/failure-groups/{id}/auto-resubmit",     UNLIMITED,    Operator(AutoResubmit),        auto_resubmits::set,      "Resubmit a group automatically"),
        api(DELETE, "/api/failure-groups/{id}/auto-resubmit",   UNLIMITED,    Operator(AutoResubmit),        auto_resubmits::turn_off, "Turn a group's automatic resubmits off"),
        api(GET,  "/api/auto-resubmits",                        UNLIMITED,    Operator(View),                auto_resubmits::list,     "List the groups that are resubmitted automatically").large_response(),
        api(GET,  "/api/jobs",                                  UNLIMITED,    Operator(View),                jobs::list,               "List jobs, running ones first"),
        api(POST, "/api/jobs",                                  UNLIMITED,    Operator(StartJob),            jobs::start,              "Resubmit, skip, replay or erase all that a search finds"),
        api(POST, "/api/jobs/preview",                          UNLIMITED,    Operator(StartJob),            jobs::preview,            "Say what such a job would touch"),
        api(GET,  "/api/jobs/{jobId}",                          UNLIMITED,    Operator(View),                jobs::find,               "Read a job"),
        api(POST, "/api/jobs/{jobId}/cancel",                   UNLIMITED,    Operator(CancelJob),           jobs::cancel,             "Cancel a job"),
        api(POST, "/api/jobs/{jobId}/continue",                 UNLIMITED,    Operator(StartJob),            jobs::continue_job,       "Continue a job that stopped or was cancelled"),
        api(GET,  "/api/proposals",                             UNLIMITED,    Operator(View),                proposals::list,          "List the proposals that wait"),
        api(POST, "/api/proposals",                             UNLIMITED,    Operator(ProposeJob),          proposals::propose,       "Propose a job"),
        api(GET,  "/api/proposals/{id}",                        UNLIMITED,    Operator(View),                proposals::find,          "Read a proposal"),
        api(POST, "/api/proposals/{id}/start",                  UNLIMITED,    Operator(StartJob),            proposals::start,         "Start a proposed job"),
        api(POST, "/api/proposals/{id}/dismiss",                UNLIMITED,    Operator(CancelJob),           proposals::dismiss,       "Dismiss a proposal"),
        api(GET,  CLASSIFICATION,                               UNLIMITED,    Operator(View),                classification::latest,   "Read the latest classification"),
        api(POST, CLASSIFICATION,                               INTELLIGENCE, Operator(Classify),            classification::classify, "Classify a failure"),
        api(GET,  "/metrics",                                   UNLIMITED,    Operator(View),                metrics::scrape,          "Read Prometheus metrics").large_response(),
    ]
}

#[rustfmt::skip]
fn admin_api() -> Vec<Route> {
    use crate::api::admin::{address_rules, alerts, bridges, configuration, credentials, endpoints, event_types, security, storage, teams, users};
    vec![
        api(GET,    "/api/admin/limits",                              ADMIN, Operator(ViewAdministration), security::limits,                  "Read the limiters"),
        api(PUT,    "/api/admin/limits/{policy}",                     ADMIN, Operator(ManageSettings),     security::lower_limit,             "Lower a window's limit"),
        api(DELETE, "/api/admin/limits/{policy}",                     ADMIN, Operator(ManageSettings),     security::restore_limit,           "Restore a window's configured limit"),
        api(GET,    "/api/admin/address-rules",                       ADMIN, Operator(ViewAdministration), address_rules::list,               "List the blocked and trusted networks"),
        api(GET,    "/api/admin/address-rules/{id}",                  ADMIN, Operator(ViewAdministration), address_rules::find,               "Read an address rule"),
        api(PUT,    "/api/admin/address-rules/{id}",                  ADMIN, Operator(ManageSettings),     address_rules::put,                "Block or trust a network"),
        api(DELETE, "/api/admin/address-rules/{id}",                  ADMIN, Operator(ManageSettings),     address_rules::delete,             "Delete an address rule"),
        api(GET,    "/api/admin/security",                            ADMIN, Operator(ViewAdministration), security::report,                  "Read the limiters, locks and failed sign-ins"),
        api(PUT,    "/api/admin/second-factor",                       ADMIN, Operator(ManageSettings),     security::require_factor,          "Require a second factor, or stop"),
        api(PUT,    "/api/admin/error-masking",                       ADMIN, Operator(ManageSettings),     security::mask_all_errors,         "Mask card numbers and emails in all errors, or stop"),
        api(DELETE, "/api/admin/sign-ins",                            ADMIN, Operator(ManageUsers),        security::end_sign_ins,            "End everyone's sign-ins"),
        api(GET,    "/api/admin/mcp-access",                          ADMIN, Operator(ViewAdministration), security::mcp_access,              "Read MCP access"),
        api(PUT,    "/api/admin/mcp-access",                          ADMIN, Operator(ManageSettings),     security::set_mcp_access,          "Change MCP access"),
        api(GET,    "/api/admin/users",                               ADMIN, Operator(ViewAdministration), users::list,                       "List users"),
        api(POST,   "/api/admin/users",                               ADMIN, Operator(ManageUsers),        users::invite,                     "Invite a user"),
        api(PUT,    "/api/admin/users/{id}",                          ADMIN, Operator(ManageUsers),        users::change,                     "Change a role or the right to reveal, disable or enable"),
        api(POST,   "/api/admin/users/{id}/link",                     ADMIN, Operator(ManageUsers),        users::password_link,              "Make a password link"),
        api(POST,   "/api/admin/users/{id}/unlock",                   ADMIN, Operator(ManageUsers),        users::unlock,                     "Unlock an account"),
        api(DELETE, "/api/admin/users/{id}/second-factor",            ADMIN, Operator(ManageUsers),        users::reset_factor,               "Remove a user's second factor"),
        api(GET,    "/api/admin/users/{id}/rights",                   ADMIN, Operator(ViewAdministration), teams::rights,                     "Say what a user may do, and why"),
        api(GET,    "/api/admin/teams",                               ADMIN, Operator(ViewAdministration), teams::list,                       "List teams"),
        api(GET,    "/api/admin/teams/{id}",                          ADMIN, Operator(ViewAdministration), teams::find,                       "Read a team"),
        api(PUT,    "/api/admin/teams/{id}",                          ADMIN, Operator(ManageUsers),        teams::put,                        "Create or replace a team"),
        api(DELETE, "/api/admin/teams/{id}",                          ADMIN, Operator(ManageUsers),        teams::delete,                     "Delete a team"),
        api(GET,    "/api/admin/alert-rules",                         ADMIN, Operator(ViewAdministration), alerts::rules,                     "List alert rules"),
        api(GET,    "/api/admin/alert-rules/{id}",                    ADMIN, Operator(ViewAdministration), alerts::rule,                      "Read an alert rule"),
        api(PUT,    "/api/admin/alert-rules/{id}",                    ADMIN, Operator(ManageSettings),     alerts::put_rule,                  "Create or replace an alert rule"),
        api(DELETE, "/api/admin/alert-rules/{id}",                    ADMIN, Operator(ManageSettings),     alerts::delete_rule,               "Delete an alert rule"),
        api(GET,    "/api/admin/alert-channels",                      ADMIN, Operator(ViewAdministration), alerts::channels,                  "List alert channels"),
        api(GET,    "/api/admin/alert-channels/{id}",                 ADMIN, Operator(ViewAdministration), alerts::channel,                   "Read an alert channel, with its recent deliveries"),
        api(PUT,    "/api/admin/alert-channels/{id}",                 ADMIN, Operator(ManageSettings),     alerts::put_channel,               "Create or change an alert channel"),
        api(DELETE, "/api/admin/alert-channels/{id}",                 ADMIN, Operator(ManageSettings),     alerts::delete_channel,            "Delete an alert channel"),
        api(POST,   "/api/admin/alert-channels/{id}/test",            ADMIN, Operator(ManageSettings),     alerts::test_channel,              "Send a test to an alert channel"),
        api(GET,    "/api/admin/bridges",                             ADMIN, Operator(ViewAdministration), bridges::list,                     "Read how the bridges stand"),
        api(POST,   "/api/admin/bridges/{name}/preview",              ADMIN, Operator(ManageSettings),     bridges::preview,                  "Sample a bridge's queues, and take nothing"),
        api(GET,    "/api/admin/bridges/{name}/preview",              ADMIN, Operator(ViewAdministration), bridges::previews,                 "Read the latest previews of a bridge's queues").large_response(),
        api(POST,   "/api/admin/bridges/{name}/adopt",                ADMIN, Operator(ManageSettings),     bridges::adopt,                    "Give a bridge the endpoints of one that has left the settings"),
        api(PUT,    "/api/admin/bridges/{name}/queues/{queue}",       ADMIN, Operator(ManageSettings),     bridges::put_queue,                "Add a queue in preview, or set its ReturnTo"),
        api(DELETE, "/api/admin/bridges/{name}/queues/{queue}",       ADMIN, Operator(ManageSettings),     bridges::remove_queue,             "Remove a queue from a bridge"),
        api(POST,   "/api/admin/bridges/{name}/queues/{queue}/start", ADMIN, Operator(ManageSettings),     bridges::start_queue,              "Start importing. The messages will then exist only in Weir"),
        api(POST,   "/api/admin/bridges/{name}/queues/{queue}/pause", ADMIN, Operator(ManageSettings),     bridges::pause_queue,              "Pause importing from a queue"),
        api(GET,    "/api/admin/tokens",                              ADMIN, Operator(ViewAdministration), credentials::tokens,               "List personal tokens"),
        api(POST,   "/api/admin/users/{id}/tokens",                   ADMIN, Operator(ManageCredentials),  credentials::create_token,         "Create a personal token (not with a token)"),
        api(PUT,    "/api/admin/tokens/{id}",                         ADMIN, Operator(ManageCredentials),  credentials::set_token_rate,       "Set a token's rate limit, or take it off"),
        api(DELETE, "/api/admin/tokens/{id}",                         ADMIN, Operator(ManageCredentials),  credentials::revoke,               "Revoke a token"),
        api(GET,    "/api/admin/keys",                                ADMIN, Operator(ViewAdministration), credentials::keys,                 "List agent keys"),
        api(POST,   "/api/admin/keys",                                ADMIN, Operator(ManageCredentials),  credentials::create_key,           "Create a key, and its endpoint if that is new"),
        api(PUT,    "/api/admin/keys/{id}",                           ADMIN, Operator(ManageCredentials),  credentials::set_key_terms,        "Replace a key's scope and expiry"),
        api(POST,   "/api/admin/keys/{id}/rotate",                    ADMIN, Operator(ManageCredentials),  credentials::rotate_key,           "Rotate a key"),
        api(DELETE, "/api/admin/keys/{id}",                           ADMIN, Operator(ManageCredentials),  credentials::revoke,               "Revoke a key"),
        api(GET,    "/api/admin/endpoints",                           ADMIN, Operator(ViewAdministration), endpoints::list,                   "List endpoints").large_response(),
        api(PUT,    "/api/admin/endpoints/{endpointId}/retry-policy", ADMIN, Operator(ManageEndpoints),    endpoints::set_retry_policy,       "Set a retry policy"),
        api(PUT,    "/api/admin/endpoints/{endpointId}/limits",       ADMIN, Operator(ManageEndpoints),    endpoints::set_limits,             "Set the default lease and the limits"),
        api(PUT,    "/api/admin/endpoints/{endpointId}/breaker",      ADMIN, Operator(ManageEndpoints),    endpoints::set_breaker,            "Set a circuit breaker"),
        api(DELETE, "/api/admin/endpoints/{endpointId}/breaker",      ADMIN, Operator(ManageEndpoints),    endpoints::turn_breaker_off,       "Turn a circuit breaker off"),
        api(DELETE, "/api/admin/endpoints/{endpointId}",              ADMIN, Operator(ManageEndpoints),    endpoints::retire,                 "Retire an endpoint, and its keys"),
        api(POST,   "/api/admin/endpoints/{endpointId}/test-event",   ADMIN, Operator(ManageEndpoints),    endpoints::send_test_event,        "Send a test event"),
        api(PUT,    "/api/admin/endpoints/{endpointId}/subscriptions/{eventTypeId}", ADMIN, Operator(ManageEndpoints),    endpoints::subscribe,              "Subscribe an endpoint"),
        api(DELETE, "/api/admin/endpoints/{endpointId}/subscriptions/{eventTypeId}", ADMIN, Operator(ManageEndpoints),    endpoints::unsubscribe,            "Unsubscribe, and skip that backlog"),
        api(POST,   "/api/admin/event-types",                         ADMIN, Operator(ManageEndpoints),    event_types::define,               "Define an event type, or a new version").large_body(),
        api(DELETE, "/api/admin/event-types/{id}",                    ADMIN, Operator(ManageEndpoints),    event_types::retire,               "Retire an event type"),
        api(DELETE, "/api/admin/event-types/{id}/versions/{version}", ADMIN, Operator(ManageEndpoints),    event_types::retire_version,       "Retire a version"),
        api(PUT,    "/api/admin/event-types/{id}/manual-publish",     ADMIN, Operator(ManageEndpoints),    event_types::allow_manual_publish, "Allow or forbid publishing by hand"),
        api(PUT,    "/api/admin/event-types/{id}/subscriber",         ADMIN, Operator(ManageEndpoints),    event_types::require_subscriber,   "Say whether a type needs a subscriber"),
        api(GET,    "/api/admin/event-types/{id}/sensitive",          ADMIN, Operator(ViewAdministration), event_types::sensitive_fields,     "List sensitive fields, and suggest more"),
        api(PUT,    "/api/admin/event-types/{id}/sensitive",          ADMIN, Operator(ManageSettings),     event_types::set_sensitive_paths,  "Set the sensitive fields"),
        api(GET,    "/api/admin/export",                              ADMIN, Operator(ViewAdministration), configuration::export,             "Read the configuration").large_response(),
        api(POST,   "/api/admin/apply",                               ADMIN, Operator(ManageEndpoints),    configuration::apply,              "Apply a configuration, whole or not at all").large_body(),
        api(GET,    "/api/admin/storage",                             ADMIN, Operator(ViewAdministration), storage::report,                   "Read the database's size, growth and free space"),
        api(GET,    "/api/admin/backups",                             ADMIN, Operator(ViewAdministration), storage::backups,                  "List the scheduled backups").large_response(),
        api(GET,    "/api/admin/hold",                                ADMIN, Operator(ViewAdministration), storage::hold,                     "Read what is on hold after a restore"),
        api(POST,   "/api/admin/hold/resume",                         ADMIN, Operator(ManageSettings),     storage::resume,                   "Resume what is on hold after a restore"),
        api(POST,   "/api/admin/purges",                              ADMIN, Operator(Purge),              endpoints::purge,                  "Purge resolved messages, or preview that"),
    ]
}

#[rustfmt::skip]
fn account_pages() -> Vec<Route> {
    use crate::pages::account::{links, profile, second_factor, sign_in, sso};
    vec![
        page("/account/login",         UNLIMITED, Public,                     sign_in::login_page),
        page("/account/code",          UNLIMITED, Public,                     sign_in::code_page),
        page("/account/setup",         UNLIMITED, Public,                     links::setup_page),
        page("/account/reset",         UNLIMITED, Public,                     links::reset_page),
        page("/account/sso",           UNLIMITED, Public,                     sso::begin),
        page("/account/sso/callback",  LOGIN,     Public,                     sso::finish),
        page(PROFILE,                  UNLIMITED, Operator(ManageOwnAccount), profile::page),
        page("/account/second-factor", UNLIMITED, Enrolling,                  second_factor::page),

        form("/account/login",  LOGIN,     Public, sign_in::login,  "/account/login"),
        // Only a wrong code counts against the sign-in rate limit, so the operation applies that limit itself.
        form("/account/code",   UNLIMITED, Public, sign_in::code,   "/account/code"),
        form("/account/logout", UNLIMITED, Public, sign_in::logout, "/account/login"),
        form("/account/setup",  UNLIMITED, Public, links::setup,     "/account/setup"),
        form("/account/reset",  UNLIMITED, Public, links::reset,     "/account/reset"),

        // The forms that ask for the password again apply the sign-in rate limit when they check it.
        form("/account/password",                     UNLIMITED, Operator(ManageOwnAccount), profile::change_password,   PROFILE),
        form("/account/tokens",                       UNLIMITED, Operator(ManageOwnAccount), profile::create_token,      PROFILE),
        form("/account/tokens/{id}/revoke",           UNLIMITED, Operator(ManageOwnAccount), profile::revoke_token,      PROFILE),
        form("/account/sign-ins/end",                 UNLIMITED, Operator(ManageOwnAccount), profile::end_sign_ins,      PROFILE),
        form("/account/browsers/forget",              UNLIMITED, Operator(ManageOwnAccount), profile::forget_browsers,   PROFILE),
        form("/account/second-factor",                UNLIMITED, Enrolling,                  second_factor::enrol,       "/account/second-factor"),
        form("/account/second-factor/remove",         UNLIMITED, Operator(ManageOwnAccount), second_factor::remove,      PROFILE),
        form("/account/second-factor/recovery-codes", UNLIMITED, Operator(ManageOwnAccount), second_factor::renew_codes, PROFILE),
    ]
}

#[rustfmt::skip]
fn console_pages() -> Vec<Route> {
    use crate::pages::{alerts, api_reference, audit, editor, endpoints, event_types, failures, flow, incidents, jobs};
    use crate::pages::{auto_resubmits, message, messages, overview, proposals};
    vec![
        page("/",                                          UNLIMITED, Operator(View),                overview::page).watched(OnCommit).large_response(),
        page("/failures",                                  UNLIMITED, Operator(View),                failures::list).watched(OnCommit).large_response(),
        page("/failures/{id}",                             UNLIMITED, Operator(View),                failures::group).watched(OnCommit).large_response(),
        page("/failures/resolved",                         UNLIMITED, Operator(View),                incidents::resolved).watched(OnCommit).large_response(),
        page("/failures/automatic",                        UNLIMITED, Operator(View),                auto_resubmits::list).watched(OnCommit).large_response(),
        page("/failures/{id}/messages",                    UNLIMITED, Operator(View),                incidents::former_messages).watched(OnCommit).large_response(),
        page("/alerts",                                    UNLIMITED, Operator(View),                alerts::page).watched(OnCommit),
        page("/flow",                                      UNLIMITED, Operator(View),                flow::page).watched(OnCommit).large_response(),
        page("/proposals/{id}",                            UNLIMITED, Operator(View),                proposals::page),
        page("/jobs",                                      UNLIMITED, Operator(View),                jobs::list).watched(OnCommit),
        page("/jobs/new",                                  UNLIMITED, Operator(StartJob),            jobs::preview),
        page("/jobs/{id}",                                 UNLIMITED, Operator(View),                jobs::page).watched(OnCommit),
        page("/messages",                                  SEARCH,    Operator(View),                messages::list).watched(OnCommit),
        page("/messages/export",                           SEARCH,    Operator(Export),              messages::export),
        page("/sessions",                                  UNLIMITED, Operator(View),                messages::session).watched(OnCommit).large_response(),
        page(MESSAGE,                                      UNLIMITED, Operator(View),                message::page).watched(OnCommit).large_response(),
        page("/messages/{eventId}/{messageId}/payload",    UNLIMITED, Operator(View),                message::download).large_response(),
        page("/messages/{eventId}/{messageId}/difference", UNLIMITED, Operator(View),                message::difference).large_response(),
        page(EDITOR,                                       UNLIMITED, Operator(ResubmitWithChanges), editor::page).large_response(),
        page(NOTE,                                         UNLIMITED, Operator(Annotate),            incidents::note).large_response(),
        page("/endpoints",                                 UNLIMITED, Operator(View),                endpoints::list).watched(OnCommit).large_response(),
        page(ENDPOINT,                                     UNLIMITED, Operator(View),                endpoints::page).watched(OnCommit).large_response(),
        page("/event-types",                               UNLIMITED, Operator(View),                event_types::list).watched(OnCommit).large_response(),
        page(EVENT_TYPE,                                   UNLIMITED, Operator(View),                event_types::page).watched(OnCommit).large_response(),
        page(PUBLISH,                                      UNLIMITED, Operator(Publish),             event_types::publish_page).large_response(),
        page("/audit",                                     SEARCH,    Operator(View),                audit::page).watched(Never),
        page("/api-reference",                             UNLIMITED, Operator(View),                api_reference::page).large_response(),

        form("/messages/{eventId}/{messageId}/reveal",    SEARCH,       Operator(Reveal),              message::reveal,      MESSAGE).large_response(),
        form("/messages/{eventId}/{messageId}/resubmit",  UNLIMITED,    Operator(Resubmit),            message::resubmit,    MESSAGE),
        form("/messages/{eventId}/{messageId}/skip",      UNLIMITED,    Operator(Skip),                message::skip,        MESSAGE),
        form("/messages/{eventId}/{messageId}/send-now",  UNLIMITED,    Operator(SendNow),             message::send_now,    MESSAGE),
        form("/messages/{eventId}/{messageId}/take-back", UNLIMITED,    Operator(TakeBack),            message::take_back,   MESSAGE),
        form("/messages/{eventId}/{messageId}/report",    UNLIMITED,    Operator(Report),              message::report,      MESSAGE),
        form("/messages/{eventId}/{messageId}/classify",  INTELLIGENCE, Operator(Classify),            message::classify,    MESSAGE),
        form(EDITOR,                                      UNLIMITED,    Operator(ResubmitWithChanges), editor::submit,       EDITOR).large_body().large_response(),
        form("/failures/{id}/classify",                   INTELLIGENCE, Operator(Classify),            failures::classify,   "/failures/{id}"),
        form("/failures/{id}/merge",                      UNLIMITED,    Operator(Regroup),             failures::merge,      "/failures/{id}"),
        form("/failures/{id}/split",                      UNLIMITED,    Operator(Regroup),             failures::split,      "/failures/{id}"),
        form("/failures/{id}/restore",                    UNLIMITED,    Operator(Regroup),             failures::restore,    "/failures/{id}"),
        form("/failures/{id}/auto-resubmit",              UNLIMITED,    Operator(AutoResubmit),        auto_resubmits::set,  "/failures/{id}"),
        form("/failures/{id}/auto-resubmit/off",          UNLIMITED,    Operator(AutoResubmit),        auto_resubmits::turn_off, "/failures/{id}"),
        form("/failures/{id}/assignment",                 UNLIMITED,    Operator(Annotate),            incidents::assign,    "/failures/{id}"),
        form("/failures/{id}/hold",                       UNLIMITED,    Operator(Annotate),            incidents::hold,      "/failures/{id}"),
        form("/failures/{id}/notes",                      UNLIMITED,    Operator(Annotate),            incidents::add_note,  "/failures/{id}"),
        form(NOTE,                                        UNLIMITED,    Operator(Annotate),            incidents::edit_note, NOTE),
        form("/failures/{id}/notes/{noteId}/delete",      UNLIMITED,    Operator(Annotate),            incidents::delete_note, "/failures/{id}"),
        form("/alerts/{id}/acknowledge",                  UNLIMITED,    Operator(Acknowledge),         alerts::acknowledge,  "/alerts"),
        form("/alerts/{id}/silence",                      UNLIMITED,    Operator(Silence),             alerts::silence,      "/alerts"),
        form("/proposals/{id}/start",                     UNLIMITED,    Operator(StartJob),            proposals::start,     "/proposals/{id}"),
        form("/proposals/{id}/dismiss",                   UNLIMITED,    Operator(CancelJob),           proposals::dismiss,   "/proposals/{id}"),
        form("/jobs",                                     UNLIMITED,    Operator(StartJob),            jobs::start,          "/jobs/new"),
        form("/jobs/new",                                 UNLIMITED,    Operator(Erase),               jobs::confirm_erasure, "/messages"),
        form("/jobs/{id}/continue",                       UNLIMITED,    Operator(StartJob),            jobs::continue_job,   "/jobs/{id}"),
        form("/jobs/{id}/cancel",                         UNLIMITED,    Operator(CancelJob),           jobs::cancel,         "/jobs/{id}"),
        form("/endpoints/{endpointId}/pause",             UNLIMITED,    Operator(Pause),               endpoints::pause,     ENDPOINT),
        form("/endpoints/{endpointId}/resume",            UNLIMITED,    Operator(Resume),              endpoints::resume,    ENDPOINT),
        form("/endpoints/{endpointId}/breaker/probe",     UNLIMITED,    Operator(ControlBreaker),      endpoints::probe_breaker, ENDPOINT),
        form("/endpoints/{endpointId}/breaker/close",     UNLIMITED,    Operator(ControlBreaker),      endpoints::close_breaker, ENDPOINT),
        form(PUBLISH,                                     UNLIMITED,    Operator(Publish),             event_types::publish, PUBLISH).large_body(),
    ]
}

#[rustfmt::skip]
fn admin_pages() -> Vec<Route> {
    use crate::pages::admin::{agent, agents, alerts, bridges, configuration, event_types, hold, mcp, security, storage, teams, users};
    use crate::pages::endpoints;
    vec![
        page(USERS,                         ADMIN, Operator(ViewAdministration), users::page).watched(OnCommit),
        page(USER,                          ADMIN, Operator(ViewAdministration), users::rights).watched(OnCommit),
        page(TEAMS,                         ADMIN, Operator(ViewAdministration), teams::list).watched(OnCommit),
        page(TEAM,                          ADMIN, Operator(ViewAdministration), teams::page),
        page(SENSITIVE,                     ADMIN, Operator(ViewAdministration), event_types::sensitive_page),
        page(AGENTS,                        ADMIN, Operator(ViewAdministration), agents::page).watched(OnCommit),
        page(AGENT,                         ADMIN, Operator(ViewAdministration), agent::page).watched(OnCommit),
        page(ALERTING,                      ADMIN, Operator(ViewAdministration), alerts::page).watched(OnCommit),
        page(RULE,                          ADMIN, Operator(ViewAdministration), alerts::rule),
        page(CHANNEL,                       ADMIN, Operator(ViewAdministration), alerts::channel).watched(OnCommit),
        page(BRIDGES,                       ADMIN, Operator(ViewAdministration), bridges::page).watched(OnCommit),
        page(BRIDGE_QUEUE,                  ADMIN, Operator(ViewAdministration), bridges::queue_page).watched(OnCommit),
        page("/admin/storage",              ADMIN, Operator(ViewAdministration), storage::page).watched(EverySecond),
        page("/admin/hold",                 ADMIN, Operator(ViewAdministration), hold::page).large_response(),
        page("/admin/security",             ADMIN, Operator(ViewAdministration), security::page).watched(EverySecond),
        page("/admin/mcp",                  ADMIN, Operator(ViewAdministration), mcp::page).watched(OnCommit),
        page("/admin/event-types",          ADMIN, Operator(ViewAdministration), event_types::page),
        page("/admin/configuration",        ADMIN, Operator(ViewAdministration), configuration::page),
        page("/admin/configuration/export", ADMIN, Operator(ViewAdministration), configuration::export).large_response(),

        form("/admin/users",                                      ADMIN, Operator(ManageUsers),       users::invite,                     USERS),
        form("/admin/users/{id}/link",                            ADMIN, Operator(ManageUsers),       users::password_link,              USERS),
        form("/admin/users/{id}/role",                            ADMIN, Operator(ManageUsers),       users::change_role,                USERS),
        form("/admin/users/{id}/disable",                         ADMIN, Operator(ManageUsers),       users::disable,                    USERS),
        form("/admin/users/{id}/enable",                          ADMIN, Operator(ManageUsers),       users::enable,                     USERS),
        form("/admin/users/{id}/unlock",                          ADMIN, Operator(ManageUsers),       users::unlock,                     USERS),
        form("/admin/users/{id}/reset-second-factor",             ADMIN, Operator(ManageUsers),       users::reset_factor,               USERS),
        form("/admin/users/{id}/reveal",                          ADMIN, Operator(ManageUsers),       users::grant_reveal,               USER),
        form(TEAMS,                                               ADMIN, Operator(ManageUsers),       teams::create,                     TEAMS),
        form(TEAM,                                                ADMIN, Operator(ManageUsers),       teams::save,                       TEAM),
        form("/admin/teams/{id}/delete",                          ADMIN, Operator(ManageUsers),       teams::delete,                     TEAM),
        form("/admin/alerts/rules",                               ADMIN, Operator(ManageSettings),    alerts::create_rule,               ALERTING),
        form(RULE,                                                ADMIN, Operator(ManageSettings),    alerts::save_rule,                 RULE),
        form("/admin/alerts/rules/{id}/delete",                   ADMIN, Operator(ManageSettings),    alerts::delete_rule,               RULE),
        form("/admin/alerts/channels",                            ADMIN, Operator(ManageSettings),    alerts::create_channel,            ALERTING),
        form(CHANNEL,                                             ADMIN, Operator(ManageSettings),    alerts::save_channel,              CHANNEL),
        form("/admin/alerts/channels/{id}/delete",                ADMIN, Operator(ManageSettings),    alerts::delete_channel,            CHANNEL),
        form("/admin/alerts/channels/{id}/test",                  ADMIN, Operator(ManageSettings),    alerts::test_channel,              CHANNEL),
        form(SENSITIVE,                                           ADMIN, Operator(ManageSettings),    event_types::set_sensitive_paths,  SENSITIVE),
        form("/admin/security/error-masking",                     ADMIN, Operator(ManageSettings),    security::mask_all_errors,         "/admin/security"),
        form("/admin/tokens/{id}/revoke",                         ADMIN, Operator(ManageCredentials), users::revoke_token,               USERS),
        form("/admin/agents",                                     ADMIN, Operator(ManageCredentials), agents::connect,                   AGENTS),
        form("/admin/purge",                                      ADMIN, Operator(Purge),             storage::purge,                    "/admin/storage"),
        form("/admin/hold/resume",                                ADMIN, Operator(ManageSettings),    hold::resume,                      "/admin/hold"),
        form("/admin/hold/credentials/{id}/revoke",               ADMIN, Operator(ManageCredentials), hold::revoke,                      "/admin/hold"),
        form("/admin/bridges/adopt",                              ADMIN, Operator(ManageSettings),    bridges::adopt,                    BRIDGES),
        form("/admin/bridges/{name}/queues",                      ADMIN, Operator(ManageSettings),    bridges::add_queue,                BRIDGES),
        form(BRIDGE_QUEUE,                                        ADMIN, Operator(ManageSettings),    bridges::set_return_to,            BRIDGE_QUEUE),
        form("/admin/bridges/{name}/queues/{queue}/preview",      ADMIN, Operator(ManageSettings),    bridges::preview,                  BRIDGE_QUEUE),
        form("/admin/bridges/{name}/queues/{queue}/start",        ADMIN, Operator(ManageSettings),    bridges::start_queue,              BRIDGE_QUEUE),
        form("/admin/bridges/{name}/queues/{queue}/pause",        ADMIN, Operator(ManageSettings),    bridges::pause_queue,              BRIDGE_QUEUE),
        form("/admin/bridges/{name}/queues/{queue}/delete",       ADMIN, Operator(ManageSettings),    bridges::remove_queue,             BRIDGE_QUEUE),
        form("/admin/agents/{endpointId}/keys",                   ADMIN, Operator(ManageCredentials), agent::add_key,                    AGENT),
        form("/admin/agents/{endpointId}/test",                   ADMIN, Operator(ManageEndpoints),   agent::send_test_event,            AGENT),
        form("/admin/agents/{endpointId}/retries",                ADMIN, Operator(ManageEndpoints),   endpoints::set_retries,            ENDPOINT),
        form("/admin/agents/{endpointId}/limits",                 ADMIN, Operator(ManageEndpoints),   endpoints::set_limits,             ENDPOINT),
        form("/admin/agents/{endpointId}/breaker",                ADMIN, Operator(ManageEndpoints),   endpoints::set_breaker,            ENDPOINT),
        form("/admin/agents/{endpointId}/breaker/off",            ADMIN, Operator(ManageEndpoints),   endpoints::turn_breaker_off,       ENDPOINT),
        form("/admin/agents/{endpointId}/retire",                 ADMIN, Operator(ManageEndpoints),   endpoints::retire,                 ENDPOINT),
        form("/admin/agents/{endpointId}/subscribe",              ADMIN, Operator(ManageEndpoints),   endpoints::subscribe,              ENDPOINT),
        form("/admin/agents/{endpointId}/unsubscribe",            ADMIN, Operator(ManageEndpoints),   endpoints::unsubscribe,            ENDPOINT),
        form("/admin/event-types",                                ADMIN, Operator(ManageEndpoints),   event_types::define,               "/admin/event-types").large_body(),
        form("/admin/event-types/{id}/retire",                    ADMIN, Operator(ManageEndpoints),   event_types::retire,               EVENT_TYPE),
        form("/admin/event-types/{id}/versions/{version}/retire", ADMIN, Operator(ManageEndpoints),   event_types::retire_version,       EVENT_TYPE),
        form("/admin/event-types/{id}/manual-publish",            ADMIN, Operator(ManageEndpoints),   event_types::allow_manual_publish, EVENT_TYPE),
        form("/admin/event-types/{id}/subscriber",                ADMIN, Operator(ManageEndpoints),   event_types::require_subscriber,   EVENT_TYPE),
        form("/admin/configuration",                              ADMIN, Operator(ManageEndpoints),   configuration::apply,              "/admin/configuration").large_body(),
        form("/admin/keys/{id}/terms",                            ADMIN, Operator(ManageCredentials), agent::set_key_terms,              AGENT),
        form("/admin/keys/{id}/rotate",                           ADMIN, Operator(ManageCredentials), agent::rotate_key,                 AGENT),
        form("/admin/keys/{id}/revoke",                           ADMIN, Operator(ManageCredentials), agent::revoke_key,                 AGENT),
        form("/admin/tokens/{id}/rate",                           ADMIN, Operator(ManageCredentials), users::set_token_rate,             USERS),
        form("/admin/security/address-rules",                     ADMIN, Operator(ManageSettings),    security::add_address_rule,        "/admin/security"),
        form("/admin/security/address-rules/{id}/delete",         ADMIN, Operator(ManageSettings),    security::delete_address_rule,     "/admin/security"),
        form("/admin/security/block",                             ADMIN, Operator(ManageSettings),    security::add_address_rule,        "/admin/security"),
        form("/admin/security/limits",                            ADMIN, Operator(ManageSettings),    security::lower_limit,             "/admin/security"),
        form("/admin/security/limits/{policy}/restore",           ADMIN, Operator(ManageSettings),    security::restore_limit,           "/admin/security"),
        form("/admin/security/locked/{id}/unlock",                ADMIN, Operator(ManageUsers),       security::unlock,                  "/admin/security"),
        form("/admin/security/second-factor",                     ADMIN, Operator(ManageSettings),    security::require_factor,          "/admin/security"),
        form("/admin/security/sign-ins/end",                      ADMIN, Operator(ManageUsers),       security::end_sign_ins,            "/admin/security"),
        form("/admin/mcp",                                        ADMIN, Operator(ManageSettings),    mcp::save,                         "/admin/mcp"),
    ]
}
