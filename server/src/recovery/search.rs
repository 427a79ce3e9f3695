//! Finding messages and audits, and reading one message whole.

use weir_model::{
    AuditFilter, AuditPage, HistoryEntry, HistoryKind, Message, MessageDetail, MessageFilter, MessagePage, MessageRef,
    Status, Timestamp,
};

use super::Paging;
use crate::app::App;
use crate::error::Result;
use crate::store::Cursor;
use crate::text::{self, check_range};
use crate::word_index::words;

fn cursor(app: &App, paging: &Paging, list: &str) -> Result<Cursor> {
    Ok(paging.key(app, list)?.map_or(Cursor::START, |(at, seq)| Cursor { at: Timestamp(at), seq }))
}

fn drop_blanks<const N: usize>(fields: [&mut Option<String>; N]) {
    for field in fields {
        field.take_if(|value| value.is_empty());
    }
}

/// What a search's text may match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Everything,
    NoPayloads,
}

pub async fn messages(app: &App, filter: MessageFilter, paging: &Paging) -> Result<MessagePage> {
    messages_within(app, filter, paging, Reach::Everything).await
}

pub async fn messages_within(
    app: &App,
    mut filter: MessageFilter,
    paging: &Paging,
    reach: Reach,
) -> Result<MessagePage> {
    let MessageFilter { endpoint_id, event_id, message_id, session_id, failure_group_id, .. } = &mut filter;
    drop_blanks([endpoint_id, event_id, message_id, session_id, failure_group_id]);
    check_range("The number of event types", filter.event_type_id.as_ref().map_or(0, Vec::len), 0..=100)?;
    check_range("The number of statuses", filter.status.as_ref().map_or(0, Vec::len), 0..=100)?;
    let (after, limit) = (cursor(app, paging, "messages")?, paging.rows_to_read()?);

    let mut messages = match text::optional("text", filter.text.as_deref(), 500)? {
        Some(text) => with_text(app, &text, reach, &filter, after, limit).await?,
        None => app.store.messages(&filter, after, limit).await?,
    };
    let continuation_token = paging.finish(app, "messages", &mut messages, |last| (last.enqueued_time_utc.0, last.seq));
    Ok(MessagePage { messages, continuation_token })
}

async fn with_text(
    app: &App,
    text: &str,
    reach: Reach,
    filter: &MessageFilter,
    after: Cursor,
    limit: i64,
) -> Result<Vec<Message>> {
    let mut words = words::of_query(text);
    if reach == Reach::NoPayloads {
        words = words.iter().map(|word| words::outside_payload(word)).collect();
    }
    let mut found = Vec::new();
    if !words.is_empty() {
        found = app.words.find(&words, filter, after, limit).await?;
    }
    if words.is_empty() || words::is_id(text) {
        for spelling in std::collections::BTreeSet::from([text.to_owned(), text.to_lowercase(), text.to_uppercase()]) {
            found.extend(app.store.messages_with_id(&spelling, filter, after, limit).await?);
        }
    }
    found.sort_by_key(|message| -message.seq);
    found.dedup_by_key(|message| message.seq);
    Ok(found)
}

pub async fn audits(app: &App, mut filter: AuditFilter, paging: &Paging) -> Result<AuditPage> {
    drop_blanks([&mut filter.event_id, &mut filter.endpoint_id, &mut filter.auditor_name]);
    let mut audits = app.store.audits(&filter, cursor(app, paging, "audits")?, paging.rows_to_read()?).await?;
    let continuation_token = paging.finish(app, "audits", &mut audits, |last| (last.audit_timestamp.0, last.seq));
    Ok(AuditPage { audits, continuation_token })
}

pub async fn payload(app: &App, at: &MessageRef) -> Result<String> {
    app.store.payload(super::find(app, at).await?.seq).await
}

/// Without `with_payloads`, `event_content` is empty and edits lack what they replaced.
pub async fn detail(app: &App, at: &MessageRef, with_payloads: bool) -> Result<MessageDetail> {
    let store = &app.store;
    let message = super::find(app, at).await?;
    let mut history = store.history(message.seq, with_payloads).await?;
    if message.status == Status::Completed && !history.iter().any(|entry| entry.kind == HistoryKind::Completed) {
        history.insert(history.partition_point(|entry| entry.at <= message.updated_at), completion(&message));
    }
    let is_deferred = message.status == Status::Deferred;
    Ok(MessageDetail {
        event_content: if with_payloads { store.payload(message.seq).await? } else { String::new() },
        publisher: store.publisher(&message.event_id).await?,
        blocked_by: if is_deferred { store.leader(&message.endpoint_id, &message.session_id).await? } else { None },
        classification: store.classification(message.seq).await?.map(|(classification, _)| classification),
        history,
        message,
    })
}

/// A plain completion writes no history row, since the message itself says the same.
fn completion(message: &Message) -> HistoryEntry {
    let (comment, error_text, error_type, previous_content) = Default::default();
    let Message { message_id, attempt, endpoint_id: actor, updated_at: at, .. } = message.clone();
    HistoryEntry {
        kind: HistoryKind::Completed,
        at,
        message_id,
        attempt,
        actor,
        comment,
        error_text,
        error_type,
        previous_content,
    }
}
