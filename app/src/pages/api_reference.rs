use leptos::prelude::*;

use crate::Page;
use crate::components::*;

/// One operation of the OpenAPI document, with its shapes written out as text.
pub struct Operation {
    pub method: String,
    pub path: String,
    pub summary: String,
    pub description: String,
    /// Pairs of a title, such as "Request", and a shape.
    pub shapes: Vec<(String, String)>,
}

pub fn page(sections: Vec<(&'static str, Vec<Operation>)>) -> Page {
    let operation = |operation: Operation| {
        let shapes = operation.shapes.into_iter().map(|(title, shape)| view! { <h3>{title}</h3>{code(shape)} });
        view! {
            <details class="operation">
                <summary>{badge("info", operation.method)}{mono(operation.path)}{muted(operation.summary)}</summary>
                <div class="padded"><p>{operation.description}</p>{shapes.collect_view()}</div>
            </details>
        }
    };
    let lead = "Every error but a 429 is application/problem+json, with a stable code and a detail that names the fix.";
    let page =
        Page::new("API").fixed(heading("API", lead, views![link_button("/api/openapi.json", "OpenAPI 3.1", "")]));
    sections.into_iter().fold(page, |page, (title, operations)| {
        page.fixed(panel(title, operations.into_iter().map(operation).collect_view()))
    })
}
