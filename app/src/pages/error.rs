use crate::Page;
use crate::components::*;

pub fn page(status: &str, detail: &str, request_id: &str) -> Page {
    Page::new(status)
        .fixed(heading(status, detail.to_owned(), vec![]))
        .fixed(row_of(views![link_button("/", "Go to the overview", ""), muted(("Request ", mono(request_id)))]))
}
