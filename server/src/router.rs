//! Every route, with its class, its policy and who may call it. `pipeline` enforces them.

use std::collections::BTreeMap;

use axum::Router;
use axum::http::Method;
use axum::routing::any;
use weir_model::Action::*;

use crate::api::{admin, agent, cloudevents, failures, messages, metrics, openapi};
use crate::app::App;
use crate::error::Result;
use crate::limits::Budget;
use crate::pages::{admin_forms as forms, api_reference, entrance, message_forms, profile, recovery_forms, show, sso};
use crate::pipeline::{Pipeline, Rules};
use crate::web::Access::{Agent, Assistant, Enrolling, Operator, Public};
use crate::web::route::{CIRCUIT, Class, Route, api, exempt, hub, page};
use crate::web::{Policy, Web, assets, fallback, probes};
use crate::{live, mcp};

const GET: Method = Method::GET;
const POST: Method = Method::POST;
const PUT: Method = Method::PUT;
const DELETE: Method = Method::DELETE;

const UNLIMITED: Option<Policy> = None;
const RECEIVE: Option<Policy> = Some(Policy::Receive);
const ADMIN: Option<Policy> = Some(Policy::Window(Budget::Admin));
const SEARCH: Option<Policy> = Some(Policy::Window(Budget::Search));
const LOGIN: Option<Policy> = Some(Policy::Window(Budget::Login));
const INTELLIGENCE: Option<Policy> = Some(Policy::Window(Budget::Intelligence));
const MCP: Option<Policy> = Some(Policy::Window(Budget::Mcp));

const CLASSIFICATION: &str = "/api/integration-intelligence/failures/{eventId}/{messageId}/classification";

/// `UNLIMITED` means no named policy. A page is still behind the edge.
#[rustfmt::skip]
pub fn routes() -> Vec<Route> {
    vec![
        exempt("/health", probes::alive),
        exempt("/alive", probes::alive),
        exempt("/ready", probes::ready),
        exempt("/favicon.ico", assets::favicon),
        exempt("/static/{file}", assets::file),
        hub("/hubs/grid-events", Operator(View), live::hub::grid_events),

        api(GET,  "/api/agent/catalog",       UNLIMITED, Agent, agent::catalog,       "List endpoints and event types"),
        api(POST, "/api/agent/event-types",   UNLIMITED, Agent, agent::define,        "Define an event type"),
        api(POST, "/api/agent/subscribe",     UNLIMITED, Agent, agent::subscribe,     "Subscribe to an event type"),
        api(POST, "/api/agent/publish",       UNLIMITED, Agent, agent::publish,       "Publish an event").carrying_a_payload(),
        api(POST, "/api/agent/publish-batch", UNLIMITED, Agent, agent::publish_batch, "Publish events, all or none").carrying_a_payload(),
        api(POST, "/api/agent/cloudevents",   UNLIMITED, Agent, cloudevents::accept,  "Publish CloudEvents").carrying_a_payload(),
        api(GET,  "/api/agent/receive",       RECEIVE,   Agent, agent::receive,       "Wait for a message, and lease it"),
        api(GET,  "/api/agent/receive-batch", RECEIVE,   Agent, agent::receive_batch, "Wait for messages, and lease them"),
        api(POST, "/api/agent/renew",         UNLIMITED, Agent, agent::renew,         "Extend a lease"),
        // An overlong error is cut, not refused, so this body may be large too.
        api(POST, "/api/agent/settle",        UNLIMITED, Agent, agent::settle,        "Complete or fail a message").carrying_a_payload(),
        api(POST, "/api/agent/settle-batch",  UNLIMITED, Agent, agent::settle_batch,  "Complete or fail messages, each on its own").carrying_a_payload(),

        api(GET,  "/api/overview",                             UNLIMITED,    Operator(View),                messages::overview,       "Count messages by endpoint"),
        api(POST, "/api/messages/search",                      SEARCH,       Operator(View),                messages::search,         "Search messages"),
        api(POST, "/api/audits/search",                        SEARCH,       Operator(View),                messages::search_audits,  "Search audits"),
        api(GET,  "/api/event/{eventId}/{messageId}",          UNLIMITED,    Operator(View),                messages::detail,         "Read a message"),
        api(POST, "/api/event/resubmit/{eventId}/{messageId}", UNLIMITED,    Operator(Resubmit),            messages::resubmit,       "Resubmit a failed message"),
        api(POST, "/api/event/skip/{eventId}/{messageId}",     UNLIMITED,    Operator(Skip),                messages::skip,           "Skip a message"),
        api(POST, "/api/event/change/{eventId}/{messageId}",   UNLIMITED,    Operator(ResubmitWithChanges), messages::change,         "Edit and resubmit").carrying_a_payload(),
        api(POST, "/api/event/report/{eventId}/{messageId}",   UNLIMITED,    Operator(Report),              messages::report,         "Mark a message as reported"),
        api(POST, "/api/endpoints/{endpointId}/pause",         UNLIMITED,    Operator(Pause),               messages::pause,          "Pause delivery"),
        api(POST, "/api/endpoints/{endpointId}/resume",        UNLIMITED,    Operator(Resume),              messages::resume,         "Resume delivery"),
        api(GET,  "/api/failure-groups",                       UNLIMITED,    Operator(View),                failures::groups,         "List open failure groups"),
        api(POST, "/api/failure-groups/{id}/resubmit",         UNLIMITED,    Operator(StartJob),            failures::resubmit,       "Resubmit a group"),
        api(POST, "/api/failure-groups/{id}/skip",             UNLIMITED,    Operator(StartJob),            failures::skip,           "Skip a group"),
        api(GET,  "/api/jobs/{jobId}",                         UNLIMITED,    Operator(View),                failures::job,            "Read a job"),
        api(POST, "/api/jobs/{jobId}/cancel",                  UNLIMITED,    Operator(CancelJob),           failures::cancel,         "Cancel a job"),
        api(GET,  CLASSIFICATION,                              UNLIMITED,    Operator(View),                failures::classification, "Read the latest classification"),
        api(POST, CLASSIFICATION,                              INTELLIGENCE, Operator(Classify),            failures::classify,       "Classify a failure"),
        api(GET,  "/metrics",                                  UNLIMITED,    Operator(View),                metrics::scrape,          "Read Prometheus metrics"),

        api(GET,    "/api/admin/limits",                           ADMIN, Operator(ViewAdministration), admin::limits,              "Read the limiters"),
        api(GET,    "/api/admin/security",                         ADMIN, Operator(ViewAdministration), admin::security,            "Read the limiters, locks and failed sign-ins"),
        api(PUT,    "/api/admin/second-factor",                    ADMIN, Operator(ManageSettings),     admin::require_factor,      "Require a second factor, or stop"),
        api(GET,    "/api/admin/mcp-access",                       ADMIN, Operator(ViewAdministration), admin::mcp_access,          "Read MCP access"),
        api(PUT,    "/api/admin/mcp-access",                       ADMIN, Operator(ManageSettings),     admin::set_mcp_access,      "Change MCP access"),
        api(GET,    "/api/admin/users",                            ADMIN, Operator(ViewAdministration), admin::users,               "List users"),
        api(POST,   "/api/admin/users",                            ADMIN, Operator(ManageUsers),        admin::invite,              "Invite a user"),
        api(PUT,    "/api/admin/users/{id}",                       ADMIN, Operator(ManageUsers),        admin::change_user,         "Change a role, disable or enable"),
        api(POST,   "/api/admin/users/{id}/link",                  ADMIN, Operator(ManageUsers),        admin::password_link,       "Make a password link"),
        api(POST,   "/api/admin/users/{id}/unlock",                ADMIN, Operator(ManageUsers),        admin::unlock,              "Unlock an account"),
        api(DELETE, "/api/admin/users/{id}/second-factor",         ADMIN, Operator(ManageUsers),        admin::reset_second_factor, "Remove a user's second factor"),
        api(GET,    "/api/admin/tokens",                           ADMIN, Operator(ViewAdministration), admin::tokens,              "List personal tokens"),
        api(POST,   "/api/admin/users/{id}/tokens",                ADMIN, Operator(ManageCredentials),  admin::create_token,        "Create a personal token (not with a token)"),
        api(DELETE, "/api/admin/tokens/{id}",                      ADMIN, Operator(ManageCredentials),  admin::revoke,              "Revoke a token"),
        api(GET,    "/api/admin/keys",                             ADMIN, Operator(ViewAdministration), admin::keys,                "List agent keys"),
        api(POST,   "/api/admin/keys",                             ADMIN, Operator(ManageCredentials),  admin::create_key,          "Create a key, and its endpoint if that is new"),
        api(PUT,    "/api/admin/keys/{id}",                        ADMIN, Operator(ManageCredentials),  admin::set_key_terms,       "Replace a key's scope and expiry"),
        api(POST,   "/api/admin/keys/{id}/rotate",                 ADMIN, Operator(ManageCredentials),  admin::rotate_key,          "Rotate a key"),
        api(DELETE, "/api/admin/keys/{id}",                        ADMIN, Operator(ManageCredentials),  admin::revoke,              "Revoke a key"),
        api(GET,    "/api/admin/endpoints",                        ADMIN, Operator(ViewAdministration), messages::overview,         "List endpoints"),
        api(PUT,    "/api/admin/endpoints/{endpointId}/retry-policy", ADMIN, Operator(ManageEndpoints), admin::set_retry_policy,    "Set a retry policy"),
        api(POST,   "/api/admin/endpoints/{endpointId}/test-event",   ADMIN, Operator(ManageEndpoints), admin::send_test_event,     "Send a test event"),
        api(PUT,    "/api/admin/endpoints/{endpointId}/subscriptions/{eventTypeId}", ADMIN, Operator(ManageEndpoints), admin::subscribe,   "Subscribe an endpoint"),
        api(DELETE, "/api/admin/endpoints/{endpointId}/subscriptions/{eventTypeId}", ADMIN, Operator(ManageEndpoints), admin::unsubscribe, "Unsubscribe, and skip that backlog"),
        api(POST,   "/api/admin/purges",                           ADMIN, Operator(Purge),              admin::purge,               "Purge resolved messages, or preview that"),

        Route::new(Class::Api, GET,    "/api/openapi.json",                         UNLIMITED, Public,    openapi::document),
        Route::new(Class::Api, POST,   "/mcp",                                      MCP,       Assistant, mcp::serve),
        Route::new(Class::Api, GET,    "/mcp",                                      MCP,       Assistant, mcp::serve),
        Route::new(Class::Api, DELETE, "/mcp",                                      MCP,       Assistant, mcp::serve),
        page(GET,                      "/.well-known/oauth-protected-resource",     UNLIMITED, Public,    mcp::resource_metadata),
        page(GET,                      "/.well-known/oauth-protected-resource/mcp", UNLIMITED, Public,    mcp::resource_metadata),

        page(GET,  "/account/login",        UNLIMITED, Public, entrance::login_page),
        page(POST, "/account/login",        LOGIN,     Public, entrance::login).signing_in(),
        page(GET,  "/account/code",         UNLIMITED, Public, entrance::code_page),
        // Only a wrong code spends the login budget, so the operation does that itself.
        page(POST, "/account/code",         UNLIMITED, Public, entrance::code).signing_in(),
        page(POST, "/account/logout",       UNLIMITED, Public, entrance::logout).signing_in(),
        page(GET,  "/account/setup",        UNLIMITED, Public, entrance::setup_page),
        page(POST, "/account/setup",        UNLIMITED, Public, entrance::setup).signing_in(),
        page(GET,  "/account/reset",        UNLIMITED, Public, entrance::reset_page),
        page(POST, "/account/reset",        UNLIMITED, Public, entrance::reset),
        page(GET,  "/account/sso",          UNLIMITED, Public, sso::begin),
        page(GET,  "/account/sso/callback", LOGIN,     Public, sso::finish).signing_in(),

        // Those that ask for the password again spend the login budget as they check it.
        page(GET,  "/account/profile",                      UNLIMITED, Operator(ManageOwnAccount), profile::page),
        page(POST, "/account/password",                     UNLIMITED, Operator(ManageOwnAccount), profile::change_password),
        page(GET,  "/account/second-factor",                UNLIMITED, Enrolling,                  profile::enrol_page),
        page(POST, "/account/second-factor",                UNLIMITED, Enrolling,                  profile::enrol),
        page(POST, "/account/second-factor/remove",         UNLIMITED, Operator(ManageOwnAccount), profile::remove_second_factor),
        page(POST, "/account/second-factor/recovery-codes", UNLIMITED, Operator(ManageOwnAccount), profile::renew_recovery_codes),
        page(POST, "/account/tokens",                       UNLIMITED, Operator(ManageOwnAccount), profile::create_token),
        page(POST, "/account/tokens/{id}/revoke",           UNLIMITED, Operator(ManageOwnAccount), profile::revoke_token),
        page(POST, "/account/sign-ins/end",                 UNLIMITED, Operator(ManageOwnAccount), profile::end_sign_ins),

        page(GET, CIRCUIT,                           UNLIMITED, Operator(View), live::circuit::open),
        page(GET, "/",                               UNLIMITED, Operator(View), show),
        page(GET, "/failures",                       UNLIMITED, Operator(View), show),
        page(GET, "/failures/{id}",                  UNLIMITED, Operator(View), show),
        page(GET, "/jobs/{id}",                      UNLIMITED, Operator(View), show),
        page(GET, "/messages",                       SEARCH,    Operator(View), show),
        page(GET, "/messages/{eventId}/{messageId}", UNLIMITED, Operator(View), show),
        page(GET, "/sessions",                       UNLIMITED, Operator(View), show),
        page(GET, "/endpoints",                      UNLIMITED, Operator(View), show),
        page(GET, "/endpoints/{endpointId}",         UNLIMITED, Operator(View), show),
        page(GET, "/event-types",                    UNLIMITED, Operator(View), show),
        page(GET, "/event-types/{id}",               UNLIMITED, Operator(View), show),
        page(GET, "/audit",                          SEARCH,    Operator(View), show),
        page(GET, "/api-reference",                  UNLIMITED, Operator(View), api_reference::page),

        page(GET,  "/messages/{eventId}/{messageId}/payload",  UNLIMITED,    Operator(View),                message_forms::download),
        page(POST, "/messages/{eventId}/{messageId}/resubmit", UNLIMITED,    Operator(Resubmit),            message_forms::resubmit),
        page(POST, "/messages/{eventId}/{messageId}/skip",     UNLIMITED,    Operator(Skip),                message_forms::skip),
        page(POST, "/messages/{eventId}/{messageId}/report",   UNLIMITED,    Operator(Report),              message_forms::report),
        page(POST, "/messages/{eventId}/{messageId}/classify", INTELLIGENCE, Operator(Classify),            message_forms::classify),
        page(GET,  "/messages/{eventId}/{messageId}/edit",     UNLIMITED,    Operator(ResubmitWithChanges), message_forms::editor),
        page(POST, "/messages/{eventId}/{messageId}/edit",     UNLIMITED,    Operator(ResubmitWithChanges), message_forms::edit).carrying_a_payload(),
        page(POST, "/failures/{id}/classify",                  INTELLIGENCE, Operator(Classify),            recovery_forms::classify_group),
        page(GET,  "/jobs/new",                                UNLIMITED,    Operator(StartJob),            recovery_forms::preview_job),
        page(POST, "/jobs",                                    UNLIMITED,    Operator(StartJob),            recovery_forms::start_job),
        page(POST, "/jobs/{id}/cancel",                        UNLIMITED,    Operator(CancelJob),           recovery_forms::cancel_job),
        page(POST, "/endpoints/{endpointId}/pause",            UNLIMITED,    Operator(Pause),               recovery_forms::pause),
        page(POST, "/endpoints/{endpointId}/resume",           UNLIMITED,    Operator(Resume),              recovery_forms::resume),

        page(GET,  "/admin/users",                           ADMIN, Operator(ViewAdministration), show),
        page(GET,  "/admin/agents",                          ADMIN, Operator(ViewAdministration), show),
        page(GET,  "/admin/agents/{endpointId}",             ADMIN, Operator(ViewAdministration), show),
        page(GET,  "/admin/security",                        ADMIN, Operator(ViewAdministration), show),
        page(GET,  "/admin/mcp",                             ADMIN, Operator(ViewAdministration), show),
        page(POST, "/admin/users",                           ADMIN, Operator(ManageUsers),        forms::invite),
        page(POST, "/admin/users/{id}/{change}",             ADMIN, Operator(ManageUsers),        forms::change_user),
        page(POST, "/admin/tokens/{id}/revoke",              ADMIN, Operator(ManageCredentials),  forms::revoke),
        page(POST, "/admin/agents",                          ADMIN, Operator(ManageCredentials),  forms::connect_agent),
        page(POST, "/admin/agents/{endpointId}/test",        ADMIN, Operator(ManageEndpoints),    forms::send_test_event),
        page(POST, "/admin/agents/{endpointId}/retries",     ADMIN, Operator(ManageEndpoints),    forms::set_retry_policy),
        page(POST, "/admin/agents/{endpointId}/subscribe",   ADMIN, Operator(ManageEndpoints),    forms::subscribe),
        page(POST, "/admin/agents/{endpointId}/unsubscribe", ADMIN, Operator(ManageEndpoints),    forms::unsubscribe),
        page(POST, "/admin/keys/{id}/terms",                 ADMIN, Operator(ManageCredentials),  forms::set_key_terms),
        page(POST, "/admin/keys/{id}/rotate",                ADMIN, Operator(ManageCredentials),  forms::rotate_key),
        page(POST, "/admin/keys/{id}/revoke",                ADMIN, Operator(ManageCredentials),  forms::revoke),
        page(POST, "/admin/purge",                           ADMIN, Operator(Purge),              forms::purge),
        page(POST, "/admin/security/second-factor",          ADMIN, Operator(ManageSettings),     forms::require_second_factor),
        page(POST, "/admin/mcp",                             ADMIN, Operator(ManageSettings),     forms::set_mcp_access),
    ]
}

pub fn pipeline(app: &App) -> Result<Pipeline> {
    let mut by_path = BTreeMap::<&str, Vec<Route>>::new();
    for route in routes().into_iter().filter(|route| app.settings.mcp_enabled || route.rule.access != Assistant) {
        by_path.entry(route.rule.path).or_default().push(route);
    }
    // So that a mistyped address keeps the class of its neighbours.
    for path in ["/api/{*rest}", "/hubs/{*rest}", "/mcp"] {
        by_path.entry(path).or_default();
    }

    let (mut rules, mut handlers) = (Rules::default(), Router::new().fallback(fallback::not_found));
    if !app.settings.mcp_enabled {
        handlers = handlers.route("/mcp", any(mcp::absent));
    }
    for (path, routes) in by_path {
        rules.insert(path, routes.iter().map(|route| route.rule.clone()).collect())?;
        let allowed = routes.iter().map(|route| route.rule.method.as_str()).collect::<Vec<_>>().join(", ");
        if !routes.is_empty() {
            let wrong_method = any(move || fallback::wrong_method(allowed));
            let methods = routes.into_iter().fold(wrong_method, |methods, route| methods.merge(route.handler));
            handlers = handlers.route(path, methods);
        }
    }
    Pipeline::new(Web::new(app), rules, handlers)
}
