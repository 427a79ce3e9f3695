//! Lists of messages, newest first. Each path reads about a page's worth of some index.

use std::collections::HashSet;

use weir_model::{Length, Message, MessageFilter, Timestamp, Within};

use super::dialect::json;
use super::messages::COLUMNS;
use super::record::record;
use super::value::Binder;
use super::words::{EVENT_WORDS, MESSAGE_WORDS, WordQuery};
use super::{Clause, Db, Span};
use crate::error::Result;

/// The last row of the page before.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    pub at: Timestamp,
    pub seq: i64,
}

impl Cursor {
    pub const START: Self = Self { at: Timestamp(i64::MAX), seq: i64::MAX };
}

/// A stretch of `seq`, and how many of its messages a filter allows.
struct Block {
    span: Span,
    count: i64,
}

record!(Block { span: nested, count });

const NEWEST_FIRST: &str = "ORDER BY enqueued_at DESC, seq DESC";

impl Db {
    /// Ignores the filter's text.
    pub async fn messages(&self, filter: &MessageFilter, after: Cursor, limit: i64) -> Result<Vec<Message>> {
        let mut binder = Binder(vec![&after.at, &after.seq]);
        let page = format!("(enqueued_at, seq) < ($1, $2){}", times(filter, &mut binder));
        let kinds = kinds(filter, "t.", &mut binder);
        let ids = ids(filter, &mut binder);
        let newest = if ids.is_empty() {
            let in_runs = self.in_each_run(&format!(" AND {page}"), Some(limit));
            format!("SELECT m.seq {in_runs}{kinds} {NEWEST_FIRST} LIMIT {limit}")
        } else {
            let index = self.index_for_ids(filter);
            format!("SELECT seq FROM messages t {index} WHERE {page}{kinds}{ids} {NEWEST_FIRST} LIMIT {limit}")
        };
        self.all(
            &format!("SELECT {COLUMNS} FROM messages m WHERE m.seq {} {NEWEST_FIRST}", self.among(&newest)),
            &binder.0,
        )
        .await
    }

    /// Ignores the filter's text. Unless the totals can tell, it stops counting at `at_most`.
    pub async fn message_count(&self, filter: &MessageFilter, at_most: i64) -> Result<Length> {
        let mut binder = Binder::default();
        let times = times(filter, &mut binder);
        let kinds = kinds(filter, "t.", &mut binder);
        let ids = ids(filter, &mut binder);
        if times.is_empty() && ids.is_empty() {
            let sql = format!(
                "SELECT CAST(sum(count) AS BIGINT) FROM (SELECT * FROM type_totals UNION ALL SELECT * FROM total_changes) AS t
                 WHERE TRUE{kinds}"
            );
            return self.count(&sql, &binder.0).await.map(Length::Exactly);
        }
        let allowed = self.allowed_by(filter, &times, &kinds, &ids);
        let sql = format!("SELECT count(*) FROM (SELECT 1 {allowed} LIMIT {}) AS found", at_most + 1);
        Ok(Length::counted(self.count(&sql, &binder.0).await?, at_most))
    }

    /// Ignores the filter's text. Up to `limit`, in no order.
    pub async fn seqs_matching(&self, filter: &MessageFilter, limit: usize) -> Result<Vec<i64>> {
        let mut binder = Binder::default();
        let times = times(filter, &mut binder);
        let kinds = kinds(filter, "t.", &mut binder);
        let ids = ids(filter, &mut binder);
        // Many to a row, since a row takes twenty times the memory of a number.
        let sql = format!(
            "SELECT string_agg(CAST(seq AS TEXT), ' ') FROM (SELECT seq {} LIMIT {limit}) AS allowed GROUP BY seq / 8192",
            self.allowed_by(filter, &times, &kinds, &ids)
        );
        let lists: Vec<String> = self.column(&sql, &binder.0).await?;
        Ok(lists.iter().flat_map(|list| list.split(' ')).filter_map(|seq| seq.parse().ok()).collect())
    }

    pub async fn has_session(&self, id: &str, within: &Within) -> Result<bool> {
        let mut binder = Binder(vec![&id]);
        let sql = format!(
            "SELECT count(*) FROM (SELECT 1 FROM messages {} WHERE session_id = $1{} LIMIT 1) AS found",
            self.using("messages_by_session"),
            binder.and_within("endpoint_id", within)
        );
        Ok(self.count(&sql, &binder.0).await? > 0)
    }

    /// The open failures that failed last.
    pub async fn latest_failures(&self, within: &Within, limit: i64) -> Result<Vec<Message>> {
        let mut binder = Binder::default();
        let sql = format!(
            "SELECT {COLUMNS} FROM messages m {} WHERE group_id IS NOT NULL{} ORDER BY updated_at DESC, seq DESC LIMIT {limit}",
            self.using("messages_by_failure"),
            binder.and_within("endpoint_id", within)
        );
        self.all(&sql, &binder.0).await
    }

    /// Messages whose entries in the index satisfy the clauses. Each part is in the index's own order, which lets it stop
    /// early, so the newest `limit` are among them, but may be there twice.
    pub async fn messages_with_words(
        &self,
        clauses: &[Clause],
        filter: &MessageFilter,
        after: Cursor,
        limit: i64,
    ) -> Result<Vec<Message>> {
        let query = self.word_query(clauses);
        let mut found = Vec::new();
        for mut range in self.ranges_of(filter).await?.into_iter().filter(|range| range.first_seq < after.seq) {
            range.last_seq = range.last_seq.min(after.seq - 1);
            let own = self.messages_with_own_words(&query, filter, range, limit).await?;
            range.narrow_to_page(&own, limit);
            let spans = self.spans_with_words(&query, filter, range, limit).await?;
            let single = self.messages_in_spans(&spans, filter, range, limit).await?;
            range.narrow_to_page(&single, limit);
            found.extend(own.into_iter().chain(single));
            found.extend(self.messages_in_packs(&query, clauses, filter, range, limit).await?);
            if found.iter().map(|message| message.seq).collect::<HashSet<_>>().len() >= limit as usize {
                break;
            }
        }
        Ok(found)
    }

    async fn messages_with_own_words(
        &self,
        query: &WordQuery,
        filter: &MessageFilter,
        range: Span,
        limit: i64,
    ) -> Result<Vec<Message>> {
        let mut binder = Binder(vec![&range.first_seq, &range.last_seq]);
        let newest = format!(
            "SELECT seq FROM message_words CROSS JOIN messages {} WHERE {} AND message_words.rowid BETWEEN $1 AND $2
                AND seq = message_words.rowid{} ORDER BY message_words.rowid DESC LIMIT {limit}",
            self.by_seq(),
            self.has_words(MESSAGE_WORDS, query, &mut binder),
            everything(filter, &mut binder)
        );
        self.messages_at(&newest, &binder).await
    }

    async fn spans_with_words(
        &self,
        query: &WordQuery,
        filter: &MessageFilter,
        range: Span,
        limit: i64,
    ) -> Result<Vec<Span>> {
        let mut binder = Binder(vec![&range.first_seq, &range.last_seq]);
        // The span that holds the range's first message may begin before it.
        let from = "coalesce((SELECT max(first_seq) FROM event_spans WHERE first_seq <= $1), $1)";
        let sql = format!(
            "SELECT first_seq, last_seq FROM event_words CROSS JOIN event_spans WHERE {} AND event_words.rowid BETWEEN {from} AND $2
                AND first_seq = event_words.rowid AND {} ORDER BY event_words.rowid DESC LIMIT {limit}",
            self.has_words(EVENT_WORDS, query, &mut binder),
            self.span_has_allowed(filter, &mut binder)
        );
        self.all(&sql, &binder.0).await
    }

    /// A test that a row of `event_spans` has a message from `$1` to `$2` which the filter allows.
    pub(super) fn span_has_allowed<'a>(&self, filter: &'a MessageFilter, binder: &mut Binder<'a>) -> String {
        format!(
            "(SELECT seq FROM messages {} WHERE seq BETWEEN first_seq AND last_seq AND seq + 0 BETWEEN $1 AND $2{}
                ORDER BY seq LIMIT 1) IS NOT NULL",
            self.by_seq(),
            everything(filter, binder)
        )
    }

    /// The newest messages, within `range`, of these spans.
    pub async fn messages_in_spans(
        &self,
        spans: &[Span],
        filter: &MessageFilter,
        range: Span,
        limit: i64,
    ) -> Result<Vec<Message>> {
        if spans.is_empty() {
            return Ok(Vec::new());
        }
        let seqs =
            spans.iter().flat_map(|span| span.first_seq.max(range.first_seq)..=span.last_seq.min(range.last_seq));
        let seqs = json(seqs.map(|seq| [seq]))?;
        let mut binder = Binder(vec![&seqs]);
        let newest = format!(
            "SELECT seq FROM messages {} WHERE seq {}{} ORDER BY seq DESC LIMIT {limit}",
            self.by_seq(),
            self.among_listed(),
            everything(filter, &mut binder)
        );
        self.messages_at(&newest, &binder).await
    }

    /// Messages that have `id` as their event's, their session's or their own. Eight hex digits stand for every UUID
    /// that begins with them.
    pub async fn messages_with_id(
        &self,
        id: &str,
        filter: &MessageFilter,
        after: Cursor,
        limit: i64,
    ) -> Result<Vec<Message>> {
        let is_start = id.len() == 8 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let end = if is_start { format!("{id}-ffff-ffff-ffff-ffffffffffff") } else { id.to_owned() };
        let mut binder = Binder(vec![&id, &after.seq, &end]);
        // A collation may put other texts between the two.
        let has_id = |column| format!("{column} BETWEEN $1 AND $3 AND substr({column}, 1, length($1)) = $1");
        let own = ["event_id", "session_id", "message_id"]
            .map(|column| format!("SELECT seq FROM messages WHERE {}", has_id(column)));
        let named = self.among(&format!(
            "{} UNION SELECT message_seq FROM history WHERE {}",
            own.join(" UNION "),
            has_id("message_id")
        ));
        let newest = format!(
            "SELECT seq FROM messages {} WHERE seq {named} AND seq < $2{} ORDER BY seq DESC LIMIT {limit}",
            self.by_seq(),
            everything(filter, &mut binder)
        );
        self.messages_at(&newest, &binder).await
    }

    /// The messages whose `seq` the statement selects, highest first.
    async fn messages_at(&self, seqs: &str, binder: &Binder<'_>) -> Result<Vec<Message>> {
        let sql = format!("SELECT {COLUMNS} FROM messages m WHERE m.seq {} ORDER BY m.seq DESC", self.among(seqs));
        self.all(&sql, &binder.0).await
    }

    /// The ranges of `seq`, newest first, that hold all that a narrow filter allows, so that a common
    /// word is not followed through every other message.
    async fn ranges_of(&self, filter: &MessageFilter) -> Result<Vec<Span>> {
        const NARROW: i64 = 50_000;
        const BLOCK: i64 = 8_192;
        const ALL: Span = Span { first_seq: 0, last_seq: i64::MAX };
        let mut binder = Binder::default();
        let times = times(filter, &mut binder);
        let kinds = kinds(filter, "t.", &mut binder);
        let ids = ids(filter, &mut binder);
        if [&times, &kinds, &ids].iter().all(|tests| tests.is_empty()) {
            return Ok(vec![ALL]);
        }
        let allowed = self.allowed_by(filter, &times, &kinds, &ids);
        let sql = format!(
            "SELECT min(seq) AS first_seq, max(seq) AS last_seq, count(*) AS count FROM (SELECT seq {allowed} LIMIT {NARROW}) AS allowed
             GROUP BY seq / {BLOCK} ORDER BY 1 DESC"
        );
        let blocks: Vec<Block> = self.all(&sql, &binder.0).await?;
        let is_narrow = blocks.iter().map(|block| block.count).sum::<i64>() < NARROW;
        Ok(if is_narrow { blocks.into_iter().map(|block| block.span).collect() } else { vec![ALL] })
    }

    /// A `FROM` and a `WHERE`, given the filter's tests.
    fn allowed_by(&self, filter: &MessageFilter, times: &str, kinds: &str, ids: &str) -> String {
        if ids.is_empty() {
            self.in_each_run(times, None) + kinds
        } else {
            format!("FROM messages t {} WHERE TRUE{ids}{kinds}{times}", self.index_for_ids(filter))
        }
    }

    fn index_for_ids(&self, filter: &MessageFilter) -> String {
        match filter {
            MessageFilter { message_id: Some(_), .. } => self.by_seq().into(),
            MessageFilter { event_id: Some(_), .. } | MessageFilter { correlation_id: Some(_), .. } => {
                self.using("messages_by_event")
            }
            MessageFilter { session_id: Some(_), .. } => self.using("messages_by_session"),
            _ => self.using("messages_by_group"),
        }
    }
}

fn with_message_id(param: &str) -> String {
    format!(
        "SELECT seq FROM messages WHERE message_id = {param} UNION SELECT message_seq FROM history WHERE message_id = {param}"
    )
}

fn everything<'a>(filter: &'a MessageFilter, binder: &mut Binder<'a>) -> String {
    times(filter, binder) + &kinds(filter, "", binder) + &ids(filter, binder)
}

fn times<'a>(filter: &'a MessageFilter, binder: &mut Binder<'a>) -> String {
    binder.and("enqueued_at >=", &filter.enqueued_at_from) + &binder.and("enqueued_at <=", &filter.enqueued_at_to)
}

/// The tests that a row of `runs` can answer as well as a message can.
fn kinds<'a>(filter: &'a MessageFilter, table: &str, binder: &mut Binder<'a>) -> String {
    binder.and(&format!("{table}endpoint_id ="), &filter.endpoint_id)
        + &binder.and_within(&format!("{table}endpoint_id"), &filter.within)
        + &binder.and_in(&format!("{table}event_type_id"), filter.event_type_id.as_deref().unwrap_or_default())
        + &binder.and_in(&format!("{table}status"), filter.status.as_deref().unwrap_or_default())
}

fn ids<'a>(filter: &'a MessageFilter, binder: &mut Binder<'a>) -> String {
    let message = filter.message_id.as_ref().map(|id| format!(" AND seq IN ({})", with_message_id(&binder.bind(id))));
    let chain = filter.correlation_id.as_ref().map(|id| {
        let id = binder.bind(id);
        format!(
            " AND event_id IN (SELECT id FROM events WHERE correlation_id = {id}
                UNION ALL SELECT id FROM events WHERE id = {id} AND correlation_id IS NULL)"
        )
    });
    message.unwrap_or_default()
        + &chain.unwrap_or_default()
        + &binder.and("event_id =", &filter.event_id)
        + &binder.and("session_id =", &filter.session_id)
        + &binder.and("group_id =", &filter.failure_group_id)
}
