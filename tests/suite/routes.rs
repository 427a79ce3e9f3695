//! Walks the route table. What each route should be is written here from the docs, not read from the table.

use axum::http::Method;
use weir::identity::credentials::TokenTerms;
use weir::router::routes;
use weir::web::route::{Class, Rule};

use crate::harness::*;

const PUBLIC: [&str; 8] = [
    "/health",
    "/alive",
    "/ready",
    "/favicon.ico",
    "/static/{file}",
    "/api/openapi.json",
    "/.well-known/oauth-protected-resource",
    "/.well-known/oauth-protected-resource/mcp",
];
const ENTRANCES: [&str; 7] = ["login", "logout", "code", "setup", "reset", "sso", "sso/callback"];

fn is_public(path: &str) -> bool {
    PUBLIC.contains(&path) || path.strip_prefix("/account/").is_some_and(|rest| ENTRANCES.contains(&rest))
}

fn documented_policy(Rule { method, path, .. }: &Rule) -> Option<&'static str> {
    Some(match (method.as_str(), *path) {
        ("GET", "/api/agent/receive" | "/api/agent/receive-batch") => "nimbus-agent-receive",
        ("POST", "/api/messages/search" | "/api/audits/search") | ("GET", "/messages" | "/audit") => "nimbus-search",
        ("POST", "/account/login") | ("GET", "/account/sso/callback") => "nimbus-login",
        ("POST", _) if path.ends_with("/classification") || path.ends_with("/classify") => "nimbus-intelligence",
        (_, "/mcp") => "nimbus-mcp",
        _ if path.starts_with("/api/admin/") || path.starts_with("/admin/") => "nimbus-admin",
        _ => return None,
    })
}

fn documented_class(path: &str) -> Class {
    match path.split('/').nth(1).unwrap() {
        "health" | "alive" | "ready" | "static" | "favicon.ico" => Class::Exempt,
        "hubs" => Class::Hub,
        "api" | "mcp" | "metrics" => Class::Api,
        _ => Class::Browser,
    }
}

fn documented_role(Rule { method, path, .. }: &Rule) -> Role {
    match *path {
        _ if path.contains("/admin/") => Owner,
        _ if path.starts_with("/account/") || path.ends_with("/search") => Reader,
        _ if method != Method::GET || *path == "/jobs/new" || path.ends_with("/edit") => Contributor,
        _ => Reader,
    }
}

async fn call(caller: &Caller, rule: &Rule) -> Answer {
    let path: Vec<&str> = rule.path.split('/').map(|part| if part.starts_with('{') { "x" } else { part }).collect();
    caller
        .with("origin", &caller.url)
        .call(
            rule.method.clone(),
            &format!("{}?waitSeconds=0&page=/", path.join("/"))
                .replace("&page=/", if rule.path == "/_circuit" { "&page=/" } else { "" }),
        )
        .await
}

async fn unthrottled() -> TestApp {
    let roomy =
        ["Admin", "Search", "Login", "Intelligence", "Mcp"].map(|name| format!("RateLimiting__{name}__PermitLimit"));
    let mut settings: Vec<_> = roomy.iter().map(|name| (&**name, "9999")).collect();
    settings.extend([
        ("Mcp__Enabled", "true"),
        ("UiRateLimiting__PermitLimit", "9999"),
        ("Lockout__MaxFailedAttempts", "9999"),
    ]);
    TestApp::with(&settings).await
}

#[tokio::test]
async fn each_route_spends_its_documented_policy_and_no_other() {
    let app = unthrottled().await;
    let (owner, agent) = (app.signed_in(Owner).await, app.agent("billing").await);
    let assistant = app.token_with(Owner, TokenTerms { client: "c".into(), mcp: true, ..Default::default() }).await;
    let admitted = || {
        weir::limits::report::limits(&app)
            .policies
            .into_iter()
            .filter(|it| it.name.starts_with("nimbus") || it.name == "ui-concurrency")
    };
    for rule in routes().into_iter().map(|route| route.rule) {
        let caller = match rule.path {
            "/mcp" => &assistant,
            path if path.starts_with("/api/agent/") => &agent,
            path if is_public(path) => &app.anonymous(),
            _ => &owner,
        };
        let before: Vec<u64> = admitted().map(|it| it.admitted).collect();
        let answer = call(caller, &rule).await;
        assert!(answer.status < 500, "{rule:?}: {}", answer.text);
        let spent: Vec<String> =
            admitted().zip(before).filter(|(now, before)| now.admitted > *before).map(|(now, _)| now.name).collect();

        let is_sensitive = ["/account/password", "/account/tokens"].contains(&rule.path)
            || rule.path.starts_with("/account/second-factor");
        let asks_for_password = is_sensitive && rule.method == Method::POST;
        let policy = documented_policy(&rule).or(asks_for_password.then_some("nimbus-login"));
        let edge = (documented_class(rule.path) == Class::Browser).then_some("ui-concurrency");
        assert_eq!(
            (rule.class, spent),
            (documented_class(rule.path), policy.into_iter().chain(edge).map(String::from).collect()),
            "{rule:?}"
        );
    }
}

#[tokio::test]
async fn only_the_public_routes_answer_an_anonymous_caller() {
    let app = unthrottled().await;
    for rule in routes().into_iter().map(|route| route.rule).filter(|rule| !is_public(rule.path)) {
        let answer = call(&app.anonymous(), &rule).await;
        let is_sent_to_sign_in = answer.status == 303 && answer.header("location").starts_with("/account/login");
        assert!(
            if rule.class == Class::Browser && rule.path != "/_circuit" {
                is_sent_to_sign_in
            } else {
                answer.status == 401
            },
            "{rule:?}"
        );
        assert_eq!(answer.header("set-cookie"), "");
    }
}

#[tokio::test]
async fn each_role_and_kind_of_credential_reaches_its_own_routes_alone() {
    let app = unthrottled().await;
    let terms = |write, mcp| TokenTerms { client: "c".into(), write, mcp, expires_in_days: None };
    let (agent, assistant, read_only) = (
        app.agent("billing").await,
        app.token_with(Owner, terms(true, true)).await,
        app.token_with(Owner, terms(false, false)).await,
    );
    let mut people = Vec::new();
    for role in [Reader, Contributor, Owner] {
        people.push((role, app.signed_in(role).await, app.token(role).await));
    }
    for rule in routes().into_iter().map(|route| route.rule).filter(|rule| !is_public(rule.path)) {
        let gets_in = async |caller: &Caller| {
            let answer = call(caller, &rule).await;
            !matches!(answer.status, 401 | 403) && !answer.header("location").starts_with("/account/login")
        };
        let is_for_people = rule.path != "/mcp" && !rule.path.starts_with("/api/agent/");
        let takes_tokens = is_for_people && rule.class != Class::Browser;
        for (role, browser, token) in &people {
            assert_eq!(
                gets_in(browser).await,
                is_for_people && *role >= documented_role(&rule),
                "{role} by cookie: {rule:?}"
            );
            assert_eq!(
                gets_in(token).await,
                takes_tokens && *role >= documented_role(&rule),
                "{role} by token: {rule:?}"
            );
        }
        assert_eq!(
            gets_in(&read_only).await,
            takes_tokens && (rule.method == Method::GET || rule.path.ends_with("/search")),
            "{rule:?}"
        );
        assert_eq!(gets_in(&agent).await, rule.path.starts_with("/api/agent/"), "{rule:?}");
        assert_eq!(gets_in(&assistant).await, rule.path == "/mcp", "{rule:?}");
    }
}

#[tokio::test]
async fn the_openapi_document_has_every_api_route_with_its_429() {
    let app = TestApp::start().await;
    let document = app.anonymous().get("/api/openapi.json").await.ok();
    for rule in routes()
        .into_iter()
        .map(|route| route.rule)
        .filter(|rule| rule.path.starts_with("/api/") && !is_public(rule.path))
    {
        let responses =
            document["paths"][rule.path][rule.method.as_str().to_lowercase()]["responses"].as_object().unwrap();
        assert_eq!(responses.contains_key("429"), documented_policy(&rule).is_some(), "{rule:?}");
    }
    app.signed_in(Reader).await.get("/api-reference").await.is(200).says("leaseExpiresAt");
}
