//! The OpenAPI document, made from the route table, and the reference page made from that.

use std::sync::LazyLock;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
use weir_app::pages::api_reference;

use super::describe::Operation;
use crate::identity::Operator;
use crate::pages::Reply;
use crate::web::problem::Problem;
use crate::web::route::Rule;
use crate::web::{Access, Policy};

/// As text, since anyone may ask for it.
static DOCUMENT: LazyLock<String> = LazyLock::new(|| build().to_string());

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

pub async fn reference(operator: Operator) -> Response {
    let document = build();
    let mut sections = ["Agents", "Operators", "Administration"].map(|tag| (tag, Vec::new()));
    for (path, methods) in entries(&document["paths"]) {
        for (method, operation) in entries(methods) {
            let shape = |content: &Value| outline(&document, &content["schema"], 0);
            let query =
                operation["parameters"].as_array().into_iter().flatten().filter(|parameter| parameter["in"] == "query");
            let mut shapes: Vec<_> = query
                .map(|it| {
                    (
                        format!("?{}", text(&it["name"])),
                        format!("{}  {}", shape(it), text(&it["schema"]["description"])),
                    )
                })
                .collect();
            shapes.extend(
                entries(&operation["requestBody"]["content"])
                    .map(|(kind, content)| (format!("Request, {kind}"), shape(content))),
            );
            for (status, response) in entries(&operation["responses"]).filter(|(status, _)| status.starts_with('2')) {
                shapes.extend(
                    entries(&response["content"]).map(|(_, content)| (format!("Answer, {status}"), shape(content))),
                );
            }
            let (summary, description) = (text(&operation["summary"]), text(&operation["description"]));
            if let Some((_, section)) = sections.iter_mut().find(|(tag, _)| operation["tags"][0] == *tag) {
                section.push(api_reference::Operation {
                    method: method.to_uppercase(),
                    path: path.clone(),
                    summary,
                    description,
                    shapes,
                });
            }
        }
    }
    Reply::to(&operator, "/api-reference").page(api_reference::page(sections.into())).await
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().replace('\n', " ")
}

/// A schema as a type is written in TypeScript. None of ours refers to itself.
fn outline(document: &Value, schema: &Value, depth: usize) -> String {
    let either =
        |options: &[Value], show: &dyn Fn(&Value) -> String| options.iter().map(show).collect::<Vec<_>>().join(" | ");
    if let Some(target) =
        schema["$ref"].as_str().and_then(|reference| document.pointer(reference.trim_start_matches('#')))
    {
        outline(document, target, depth)
    } else if let Some(options) = schema["anyOf"].as_array() {
        either(options, &|option| outline(document, option, depth))
    } else if let Some(values) = schema["enum"].as_array() {
        either(values, &Value::to_string)
    } else if schema["items"].is_object() {
        format!("[{}]", outline(document, &schema["items"], depth))
    } else if schema["properties"].is_object() {
        let indent = "  ".repeat(depth);
        let field = |(name, field): (&String, &Value)| {
            let mark = if schema["required"].as_array().is_some_and(|required| required.iter().any(|it| it == name)) {
                ""
            } else {
                "?"
            };
            let comment =
                field["description"].is_string().then(|| format!("{indent}  // {}\n", text(&field["description"])));
            format!("{}{indent}  {name}{mark}: {}\n", comment.unwrap_or_default(), outline(document, field, depth + 1))
        };
        format!("{{\n{}{indent}}}", entries(&schema["properties"]).map(field).collect::<String>())
    } else {
        schema["type"]
            .as_array()
            .map_or_else(|| schema["type"].as_str().unwrap_or("any").to_owned(), |kinds| either(kinds, &text))
    }
}
