use leptos::prelude::*;
use weir_model::{HistoryEntry, HistoryKind, MessageDetail, Timestamp};

use crate::components::*;
use crate::format;

pub(super) fn timeline(detail: &MessageDetail) -> AnyView {
    let published =
        item("plain", detail.message.enqueued_time_utc, format!("Published by {}", detail.publisher), ().into_any());
    view! { <ol class="timeline">{published}{detail.history.iter().map(entry).collect_view()}</ol> }.into_any()
}

fn entry(entry: &HistoryEntry) -> AnyView {
    let HistoryEntry { actor, attempt, .. } = entry;
    let (tone, what) = match entry.kind {
        HistoryKind::Failed => ("bad", format!("Attempt {attempt} failed")),
        HistoryKind::LeaseExpired => ("warn", format!("Attempt {attempt} ran out of its lease")),
        HistoryKind::Completed => ("good", format!("Attempt {attempt} completed")),
        HistoryKind::Edited => ("info", format!("Edited and resubmitted by {actor}")),
        kind => ("info", format!("{} by {actor}", format::words(kind.as_str()))),
    };
    let detail = match &entry.error_text {
        Some(text) if format::error_line(text) != *text => {
            view! { <details><summary>{format::error_line(text)}</summary>{code(format::shorten(text, 4_000))}</details> }.into_any()
        }
        text => text.clone().or(entry.comment.clone()).map(paragraph).into_any(),
    };
    item(tone, entry.at, what, detail)
}

fn item(tone: &'static str, at: Timestamp, what: String, detail: AnyView) -> AnyView {
    view! { <li class=tone><div><span>{what}</span>{moment(at)}</div>{detail}</li> }.into_any()
}
