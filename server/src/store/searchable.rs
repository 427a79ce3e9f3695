//! Reads the texts that search looks in, in batches that are bounded in rows and in bytes.

use super::dialect::json;
use super::record::record;
use super::{Db, Span, WordList};
use crate::error::Result;

const BATCH_ROWS: i64 = 1_000;
const BATCH_BYTES: i64 = 1 << 20;
/// Of each message: its latest errors, and besides the original its latest replaced payloads.
const EARLIER_ERRORS: i64 = 20;
const EARLIER_PAYLOADS: i64 = 3;

/// The texts of an event, or of one message.
#[derive(Clone, Debug)]
pub struct Searchable {
    /// Rises through its batch.
    pub mark: i64,
    pub span: Span,
    pub session_id: String,
    pub event_type_id: String,
    pub payload: String,
    pub correlation_id: Option<String>,
    pub traceparent: Option<String>,
    pub ticket_id: Option<String>,
    pub error_type: Option<String>,
    pub error_text: Option<String>,
    /// Newest first.
    pub earlier: Vec<Earlier>,
}

record!(Searchable {
    mark,
    span: nested,
    session_id,
    event_type_id,
    payload,
    correlation_id,
    traceparent,
    ticket_id,
    error_type,
    error_text,
    earlier: default
});

/// A failed attempt, or an edit.
#[derive(Clone, Debug)]
pub struct Earlier {
    message_seq: i64,
    pub error_type: Option<String>,
    pub error_text: Option<String>,
    pub previous_content: Option<String>,
}

record!(Earlier { message_seq, error_type, error_text, previous_content });

pub struct Batch {
    pub items: Vec<Searchable>,
    pub has_more: bool,
}

struct BatchRow {
    item: Searchable,
    /// How many were marked, of which the batch may hold fewer.
    marked: i64,
    has_history: bool,
}

record!(BatchRow { item: nested, marked, has_history });

/// The part of a [`BatchRow`] that an event has. Every event is read as one, and even a null costs an allocation.
struct EventRow {
    span: Span,
    session_id: String,
    event_type_id: String,
    payload: String,
    correlation_id: Option<String>,
    traceparent: Option<String>,
    marked: i64,
}

record!(EventRow { span: nested, session_id, event_type_id, payload, correlation_id, traceparent, marked });

impl From<EventRow> for BatchRow {
    fn from(
        EventRow { span, session_id, event_type_id, payload, correlation_id, traceparent, marked }: EventRow,
    ) -> Self {
        let item = Searchable {
            mark: span.first_seq,
            span,
            session_id,
            event_type_id,
            payload,
            correlation_id,
            traceparent,
            ticket_id: None,
            error_type: None,
            error_text: None,
            earlier: Vec::new(),
        };
        Self { item, marked, has_history: false }
    }
}

impl Db {
    /// The next batch of those whose words are not in the index yet.
    pub async fn unindexed(&self, list: WordList, after_mark: i64) -> Result<Batch> {
        let rows = match list {
            WordList::Events => {
                let events: Vec<EventRow> = self.all(&self.unindexed_events(), &[&after_mark]).await?;
                events.into_iter().map(BatchRow::from).collect()
            }
            WordList::Messages => {
                let sql = of_messages("(SELECT seq AS mark, message_seq FROM unindexed_messages WHERE seq > $1)");
                self.all(&sql, &[&after_mark]).await?
            }
        };
        self.batch(rows).await
    }

    /// The lowest of these messages that a batch has room for. Each one's mark is its `seq`.
    pub async fn searchable(&self, seqs: &[i64]) -> Result<Batch> {
        let listed =
            format!("(SELECT seq AS mark, seq AS message_seq FROM messages WHERE seq {})", self.among_numbers("$1"));
        self.batch(self.all(&of_messages(&listed), &[&json(seqs)?]).await?).await
    }

    async fn batch(&self, mut rows: Vec<BatchRow>) -> Result<Batch> {
        rows.sort_unstable_by_key(|row| row.item.mark);
        let has_more = rows.first().is_some_and(|row| row.marked == BATCH_ROWS || row.marked > rows.len() as i64);
        let with_history = Vec::from_iter(rows.iter().filter(|row| row.has_history).map(|row| row.item.span.first_seq));
        let earlier = if with_history.is_empty() { Vec::new() } else { self.earlier(&json(with_history)?).await? };
        for row in rows.iter_mut().filter(|row| row.has_history) {
            let seq = row.item.span.first_seq;
            let own = earlier.iter().skip(earlier.partition_point(|it| it.message_seq < seq));
            row.item.earlier = own.take_while(|it| it.message_seq == seq).cloned().collect();
        }
        Ok(Batch { items: rows.into_iter().map(|row| row.item).collect(), has_more })
    }

    async fn earlier(&self, seqs: &String) -> Result<Vec<Earlier>> {
        let kept = self.among(&format!(
            "SELECT seq FROM (SELECT seq, kind, row_number() OVER (PARTITION BY message_seq, kind ORDER BY seq DESC) AS age,
                    min(seq) OVER (PARTITION BY message_seq, kind) AS first_seq
                FROM history WHERE message_seq {} AND kind IN ('failed', 'edited')) AS ranked
             WHERE seq = first_seq OR age <= CASE WHEN kind = 'failed' THEN {EARLIER_ERRORS} ELSE {EARLIER_PAYLOADS} END",
            self.among_numbers("$1")
        ));
        let sql = format!(
            "SELECT message_seq, error_type, error_text, previous_content FROM history WHERE seq {kept} ORDER BY message_seq, seq DESC"
        );
        self.all(&sql, &[seqs]).await
    }

    fn unindexed_events(&self) -> String {
        let batch = batch_of(&format!(
            "SELECT first_seq AS mark, first_seq, last_seq, event_id, payload_bytes AS bytes FROM event_spans {}
             WHERE NOT is_indexed AND first_seq > $1",
            self.using("event_spans_unindexed")
        ));
        format!(
            "SELECT first_seq, last_seq, marked, e.session_id, e.payload, e.correlation_id, e.traceparent,
                coalesce((SELECT event_type_id FROM messages WHERE seq BETWEEN first_seq AND last_seq ORDER BY seq LIMIT 1), '')
                    AS event_type_id
             FROM ({batch}) AS batch CROSS JOIN events e WHERE e.id = batch.event_id"
        )
    }
}

/// `listed` has a `mark` and a `message_seq` for each.
fn of_messages(listed: &str) -> String {
    let batch = batch_of(&format!(
        "SELECT mark, message_seq, (SELECT coalesce(octet_length(m.edited_payload), m.payload_bytes, (SELECT octet_length(payload)
                FROM events WHERE id = m.event_id)) FROM messages m WHERE m.seq = listed.message_seq)
            + coalesce((SELECT sum(coalesce(octet_length(h.error_text), octet_length(h.previous_content))) FROM history h
                WHERE h.message_seq = listed.message_seq), 0) AS bytes
         FROM {listed} AS listed"
    ));
    format!(
        "SELECT mark, m.seq AS first_seq, m.seq AS last_seq, marked, m.session_id, m.event_type_id, m.ticket_id, m.error_type,
            m.error_text, coalesce(m.edited_payload, e.payload) AS payload, e.correlation_id, e.traceparent,
            EXISTS (SELECT 1 FROM history h WHERE h.message_seq = m.seq) AS has_history
         FROM ({batch}) AS batch CROSS JOIN messages m CROSS JOIN events e WHERE m.seq = batch.message_seq AND e.id = m.event_id"
    )
}

/// As many of the first `marks` as a batch has room for, and always one. Each has a `mark`, and `bytes`.
fn batch_of(marks: &str) -> String {
    // A running sum is dear, and most batches need none.
    format!(
        "WITH marks AS MATERIALIZED ({marks} ORDER BY 1 LIMIT {BATCH_ROWS})
         SELECT marks.*, (SELECT count(*) FROM marks) AS marked FROM marks
         WHERE mark <= CASE WHEN (SELECT sum(bytes) FROM marks) <= {BATCH_BYTES} THEN mark ELSE (SELECT max(mark) FROM
            (SELECT mark, bytes, sum(bytes) OVER (ORDER BY mark ROWS UNBOUNDED PRECEDING) AS bytes_so_far FROM marks) AS summed
            WHERE bytes_so_far <= {BATCH_BYTES} OR bytes_so_far = bytes) END"
    )
}
