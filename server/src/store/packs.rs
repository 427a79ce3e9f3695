//! The words of events that came together and share most of them. Each entry is stored once for such a pack, with the
//! events that have it, so the writer's work follows the different words and not the events.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::dialect::{json, json_object};
use super::pack_pages::postings;
use super::tx::Chore;
use super::words::PACK_WORDS;
use super::{Db, Members, Pack, Span, Tx};
use crate::error::Result;

impl Db {
    pub(super) async fn stale_pack(&self) -> Result<Option<Span>> {
        let sql = format!("SELECT * FROM packs {} WHERE is_stale LIMIT 1", self.using("packs_stale"));
        self.first(&sql, &[]).await
    }
}

impl Tx {
    /// `marks` has the first `seq` of each of its events. As with [`Tx::index_words`], it fails if one has gone.
    pub async fn index_pack(&self, marks: &[i64], pack: &Pack) -> Result<()> {
        self.take_event_marks(marks, Some(pack.span.first_seq)).await?;
        self.insert_pack(pack).await
    }

    async fn insert_pack(&self, Pack { span, words, pages }: &Pack) -> Result<()> {
        self.execute("INSERT INTO packs (first_seq, last_seq) VALUES ($1, $2)", &[&span.first_seq, &span.last_seq])
            .await?;
        let sql = format!(
            "INSERT INTO pack_pages (pack, first_entry, postings) SELECT $2, key, value FROM {}",
            self.pick("json_each($1)", "json_each_text($1::json)")
        );
        self.execute(&sql, &[&json_object(pages)?, &span.first_seq]).await?;
        self.store_words(PACK_WORDS, &BTreeMap::from([(span.first_seq, words.clone())])).await
    }

    /// Their events' words stay until [`super::Store::tidy_packs`], since one batch of deletions can touch hundreds.
    pub(super) async fn mark_packs_stale(&self, packs: impl Iterator<Item = i64>) -> Result<()> {
        let sql =
            format!("UPDATE packs SET is_stale = TRUE WHERE first_seq {} AND NOT is_stale", self.among_numbers("$1"));
        self.execute(&sql, &[&json(BTreeSet::from_iter(packs))?]).await.map(drop)
    }

    /// Writes one stale pack anew, with only the events that are still in it.
    pub(super) async fn tidy_pack(&self) -> Result<()> {
        self.lock_chore(Chore::Deleting).await?;
        let Some(span) = self.stale_pack().await? else { return Ok(()) };
        let sql = "SELECT first_seq - $1 FROM event_spans WHERE first_seq BETWEEN $1 AND $2 AND pack = $1";
        let left = HashSet::<i64>::from_iter(self.column(sql, &[&span.first_seq, &span.last_seq]).await?);
        let sql = "SELECT postings FROM pack_pages WHERE pack = $1";
        let pages: Vec<String> =
            if left.is_empty() { Vec::new() } else { self.column(sql, &[&span.first_seq]).await? };
        for (table, column) in [("packs", "first_seq"), ("pack_pages", "pack"), (PACK_WORDS, "rowid")] {
            self.execute(&format!("DELETE FROM {table} WHERE {column} = $1"), &[&span.first_seq]).await?;
        }
        let mut entries = Vec::new();
        for posting in pages.iter().flat_map(|page| postings(page)) {
            let members = Members::from_iter(posting.offsets().filter(|offset| left.contains(&i64::from(*offset))));
            if !members.is_empty() {
                entries.push((posting.entry, members));
            }
        }
        if entries.is_empty() { Ok(()) } else { self.insert_pack(&Pack::new(span, entries)).await }
    }
}
