//! The OpenAPI document, made from the route table.

use std::sync::LazyLock;

use axum::http::header;
use axum::response::IntoResponse;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::web::describe::Operation;
use crate::web::problem::Problem;
use crate::web::route::Rule;
use crate::web::{Access, Policy};

/// As text, since anyone may ask for it.
pub static DOCUMENT: LazyLock<String> = LazyLock::new(|| build().to_string());

pub async fn document() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}

fn build() -> Value {
    let settings =
        || SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    // Inline, so that a request's shape never shares a name with a response's.
    let mut requests = settings().for_deserialize().with(|settings| settings.inline_subschemas = true).into_generator();
    let mut responses = settings().for_serialize().into_generator();
    let mut paths = json!({});
    for route in crate::router::routes() {
        let Some((summary, describe)) = route.documentation else { continue };
        let mut operation =
            Operation { value: json!({"summary": summary}), requests: &mut requests, responses: &mut responses };
        describe_rule(&route.rule, &mut operation);
        describe(&mut operation);
        paths[route.rule.path][route.rule.method.as_str().to_lowercase()] = operation.value;
    }
    let scheme = |description: &str| json!({"type": "http", "scheme": "bearer", "description": description});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Weir", "version": env!("CARGO_PKG_VERSION"), "license": {"name": "MIT", "identifier": "MIT"}},
        "paths": paths,
        "components": {
            "schemas": responses.take_definitions(true),
            "securitySchemes": {"agentKey": scheme("An agent's key."), "personalToken": scheme("A personal token, made for the API.")},
        },
    })
}

fn describe_rule(rule: &Rule, operation: &mut Operation<'_>) {
    let words = rule.path.split(['/', '{', '}']).filter(|word| !word.is_empty() && *word != "api");
    operation.value["operationId"] =
        format!("{}-{}", rule.method, words.collect::<Vec<_>>().join("-")).to_lowercase().into();
    for name in rule.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')) {
        operation.parameter(
            json!({"name": name, "in": "path", "required": true, "schema": {"type": "string", "minLength": 1}}),
        );
    }
    let (tag, scheme, who) = match rule.access {
        Access::Operator(action) if rule.path.starts_with("/api/admin") => {
            ("Administration", "personalToken", format!("the {} role", action.role()))
        }
        Access::Operator(action) => ("Operators", "personalToken", format!("the {} role", action.role())),
        _ => ("Agents", "agentKey", "an agent key".into()),
    };
    operation.value["tags"] = json!([tag]);
    operation.value["security"] = json!([{scheme: []}]);
    operation.note(&format!("Needs {who}."));
    for (status, description) in
        [("4XX", "The request was refused, and changed nothing."), ("5XX", "Weir, or a service that it needs, failed.")]
    {
        operation.answers::<Problem<'_>>(status, description, "application/problem+json");
    }
    if let Some(policy) = rule.policy {
        operation.note(&format!("Limited by {}.", policy.name()));
        operation.answers::<String>("429", &format!("Refused by {}.", policy.name()), "text/plain");
        if policy != Policy::Receive {
            let wait = json!({"description": "Seconds until a request can pass.", "required": true, "schema": {"type": "integer", "minimum": 1}});
            operation.value["responses"]["429"]["headers"] = json!({"Retry-After": wait});
        }
    }
}
