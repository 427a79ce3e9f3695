//! The OpenAPI document, for people.

use axum::response::Response;
use serde_json::Value;
use weir_app::pages::api_reference;

use super::Reply;
use crate::api::openapi;
use crate::identity::Operator;

pub async fn page(operator: Operator) -> Response {
    let document: Value = serde_json::from_str(&openapi::DOCUMENT).unwrap_or_default();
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
