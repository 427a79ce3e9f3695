//! Lists of messages, newest first. Each path reads about a page's worth of some index.

use weir_model::{Message, MessageFilter, Timestamp};

use super::Db;
use super::db::Binder;
use super::messages::COLUMNS;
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

const NEWEST_FIRST: &str = "ORDER BY enqueued_at DESC, seq DESC";

impl Db {
    /// Ignores the filter's text.
    pub async fn messages(&self, filter: &MessageFilter, after: Cursor, limit: i64) -> Result<Vec<Message>> {
        let mut binder = Binder(vec![&after.at, &after.seq]);
        let page = format!("(enqueued_at, seq) < ($1, $2){}", times(filter, &mut binder));
        let (kinds, ids) = (kinds(filter, "t.", &mut binder), ids(filter, &mut binder));
        let sql = if ids.is_empty() {
            let run = self.among(&format!(
                "SELECT seq FROM messages r {} WHERE r.endpoint_id = t.endpoint_id AND r.event_type_id = t.event_type_id
                    AND r.status = t.status AND {page} {NEWEST_FIRST} LIMIT {limit}",
                self.using("messages_by_total")
            ));
            let newest = self.among(&format!(
                "SELECT m.seq FROM totals t CROSS JOIN messages m WHERE m.seq {run} AND t.count > 0{kinds}
                 {NEWEST_FIRST} LIMIT {limit}"
            ));
            format!("SELECT {COLUMNS} FROM messages WHERE seq {newest} {NEWEST_FIRST}")
        } else {
            let index = self.index_for_ids(filter);
            format!("SELECT {COLUMNS} FROM messages t {index} WHERE {page}{kinds}{ids} {NEWEST_FIRST} LIMIT {limit}")
        };
        self.all(&sql, &binder.0).await
    }

    /// Messages that have all of `words`, in the word index's own order, which lets it stop early.
    pub async fn messages_with_words(
        &self,
        words: &[String],
        filter: &MessageFilter,
        after: Cursor,
        limit: i64,
    ) -> Result<Vec<Message>> {
        let (query, mut found) = (words.join(" "), Vec::new());
        for (first, last) in self.spans_of(filter).await?.into_iter().filter(|(first, _)| *first < after.seq) {
            let last = last.min(after.seq - 1);
            let mut binder = Binder(vec![&query, &first, &last]);
            let allowed = everything(filter, &mut binder);
            let newest = self.word_tables("$1").into_iter().map(|(table, has_words)| {
                format!(
                    "SELECT * FROM (SELECT {COLUMNS} FROM {table} CROSS JOIN messages WHERE {has_words}
                        AND {table}.rowid BETWEEN $2 AND $3 AND seq = {table}.rowid{allowed}
                        ORDER BY {table}.rowid DESC LIMIT {limit}) AS newest"
                )
            });
            let sql = format!("{} ORDER BY seq DESC LIMIT {limit}", newest.collect::<Vec<_>>().join(" UNION ALL "));
            found.extend(self.all(&sql, &binder.0).await?);
            if found.len() >= limit as usize {
                break;
            }
        }
        Ok(found)
    }

    /// Messages that have `id` as their event's, their session's or their own, in the order of
    /// [`Db::messages_with_words`].
    pub async fn messages_with_id(
        &self,
        id: &str,
        filter: &MessageFilter,
        after: Cursor,
        limit: i64,
    ) -> Result<Vec<Message>> {
        let mut binder = Binder(vec![&id, &after.seq]);
        let named = self.among(&format!(
            "SELECT seq FROM messages WHERE event_id = $1 UNION SELECT seq FROM messages WHERE session_id = $1 UNION {}",
            with_message_id("$1")
        ));
        let sql = format!(
            "SELECT {COLUMNS} FROM messages {} WHERE seq {named} AND seq < $2{} ORDER BY seq DESC LIMIT {limit}",
            self.by_seq(),
            everything(filter, &mut binder)
        );
        self.all(&sql, &binder.0).await
    }

    /// The ranges of `seq`, newest first, that hold all that a narrow filter allows, so that a common
    /// word is not followed through every other message.
    async fn spans_of(&self, filter: &MessageFilter) -> Result<Vec<(i64, i64)>> {
        const NARROW: i64 = 50_000;
        const BLOCK: i64 = 8_192;
        const ALL: (i64, i64) = (0, i64::MAX);
        let mut binder = Binder::default();
        let (times, kinds, ids) =
            (times(filter, &mut binder), kinds(filter, "t.", &mut binder), ids(filter, &mut binder));
        if binder.0.is_empty() {
            return Ok(vec![ALL]);
        }
        let allowed = if ids.is_empty() {
            format!(
                "totals t CROSS JOIN messages m {} WHERE m.endpoint_id = t.endpoint_id
                    AND m.event_type_id = t.event_type_id AND m.status = t.status{kinds}{times}",
                self.using("messages_by_total")
            )
        } else {
            format!("messages t {} WHERE TRUE{ids}{kinds}{times}", self.index_for_ids(filter))
        };
        let sql = format!(
            "SELECT min(seq), max(seq), count(*) FROM (SELECT seq FROM {allowed} LIMIT {NARROW}) AS allowed
             GROUP BY seq / {BLOCK} ORDER BY 1 DESC"
        );
        let blocks: Vec<(i64, i64, i64)> = self.all(&sql, &binder.0).await?;
        let is_narrow = blocks.iter().map(|(.., count)| count).sum::<i64>() < NARROW;
        Ok(if is_narrow { blocks.into_iter().map(|(first, last, _)| (first, last)).collect() } else { vec![ALL] })
    }

    fn index_for_ids(&self, filter: &MessageFilter) -> String {
        match filter {
            MessageFilter { message_id: Some(_), .. } => self.by_seq().into(),
            MessageFilter { event_id: Some(_), .. } => self.using("messages_by_event"),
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

/// The tests that a row of `totals` can answer as well as a message can.
fn kinds<'a>(filter: &'a MessageFilter, table: &str, binder: &mut Binder<'a>) -> String {
    binder.and(&format!("{table}endpoint_id ="), &filter.endpoint_id)
        + &binder.and_in(&format!("{table}event_type_id"), filter.event_type_id.as_deref().unwrap_or_default())
        + &binder.and_in(&format!("{table}status"), filter.status.as_deref().unwrap_or_default())
}

fn ids<'a>(filter: &'a MessageFilter, binder: &mut Binder<'a>) -> String {
    let message = filter.message_id.as_ref().map(|id| format!(" AND seq IN ({})", with_message_id(&binder.bind(id))));
    message.unwrap_or_default()
        + &binder.and("event_id =", &filter.event_id)
        + &binder.and("session_id =", &filter.session_id)
        + &binder.and("group_id =", &filter.failure_group_id)
}
