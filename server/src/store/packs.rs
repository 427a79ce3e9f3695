//! The words of events that came together and share most of them. Each entry is stored once for such a pack, with the
//! events that have it, so the writer has a few rows for each event where it would have a hundred words.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::dialect::json;
use super::record::record;
use super::tx::Chore;
use super::value::Binder;
use super::words::{PACK_WORDS, WordQuery};
use super::{Clause, Db, Members, Span, Tx};
use crate::error::{Error, Result};

pub struct Pack {
    /// From the first message of its first event, which also names it, to the last of its last.
    pub span: Span,
    pub entries: BTreeMap<String, Members>,
}

/// The members of a pack that satisfy a clause in one of its ways.
struct Satisfying {
    pack: i64,
    clause: i64,
    members: Option<String>,
}

struct StoredEntry {
    entry: String,
    members: String,
}

record!(Satisfying { pack, clause, members });
record!(StoredEntry { entry, members });

impl Db {
    /// Those that may have a match in `range`, and begin `below` this. The latest is first.
    pub(super) async fn packs_with_words(
        &self,
        query: &WordQuery,
        range: Span,
        below: i64,
        limit: i64,
    ) -> Result<Vec<i64>> {
        let earliest = range.first_seq - i64::from(Members::MAX_OFFSET);
        let mut binder = Binder(vec![&earliest, &below, &range.first_seq]);
        let sql = format!(
            "SELECT first_seq FROM pack_words CROSS JOIN packs WHERE {} AND pack_words.rowid >= $1 AND pack_words.rowid < $2
                AND first_seq = pack_words.rowid AND last_seq >= $3 ORDER BY pack_words.rowid DESC LIMIT {limit}",
            self.has_words(PACK_WORDS, query, &mut binder)
        );
        self.column(&sql, &binder.0).await
    }

    /// The first `seq` of each of these packs' events that satisfies every clause.
    pub(super) async fn members_with_words(&self, packs: &[i64], clauses: &[Clause]) -> Result<Vec<i64>> {
        let mut lookups = Vec::new();
        for (index, clause) in clauses.iter().enumerate() {
            for entry in &clause.any_of {
                let last = if clause.is_prefix { format!("{entry}{}", char::MAX) } else { entry.clone() };
                lookups.extend(packs.iter().map(|pack| (pack, index, entry, last.clone())));
            }
        }
        let sql = format!(
            "SELECT CAST(value->>0 AS BIGINT) AS pack, CAST(value->>1 AS BIGINT) AS clause, (SELECT string_agg(members, ' ')
                FROM pack_entries e WHERE e.pack = CAST(value->>0 AS BIGINT) AND entry BETWEEN value->>2 AND value->>3) AS members
             FROM {}",
            self.json_rows()
        );
        let mut by_clause = vec![BTreeSet::new(); clauses.len()];
        for Satisfying { pack, clause, members } in self.all(&sql, &[&json(lookups)?]).await? {
            if let Some((seqs, members)) = by_clause.get_mut(clause as usize).zip(members) {
                seqs.extend(Members::read(&members).map(|offset| pack + i64::from(offset)));
            }
        }
        Ok(Vec::from_iter(by_clause.into_iter().reduce(|all, next| &all & &next).unwrap_or_default()))
    }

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

    async fn insert_pack(&self, Pack { span, entries }: &Pack) -> Result<()> {
        self.execute("INSERT INTO packs (first_seq, last_seq) VALUES ($1, $2)", &[&span.first_seq, &span.last_seq])
            .await?;
        let sql = format!(
            "INSERT INTO pack_entries (pack, entry, members) SELECT $2, key, value FROM {}",
            self.pick("json_each($1)", "json_each_text($1::json)")
        );
        self.execute(&sql, &[&serde_json::to_string(entries).map_err(Error::internal)?, &span.first_seq]).await?;
        let words = Vec::from_iter(entries.keys().map(String::as_str)).join(" ");
        self.store_words(PACK_WORDS, &BTreeMap::from([(span.first_seq, words)])).await
    }

    /// Their events' words stay until [`super::Store::tidy_packs`], since one batch of deletions can touch hundreds.
    pub(super) async fn mark_packs_stale(&self, packs: impl Iterator<Item = i64>) -> Result<()> {
        let sql = format!("UPDATE packs SET is_stale = TRUE WHERE first_seq {} AND NOT is_stale", self.among_listed());
        self.execute(&sql, &[&json(BTreeSet::from_iter(packs).into_iter().map(|pack| [pack]))?]).await.map(drop)
    }

    /// Writes one stale pack anew, with only the events that are still in it.
    pub(super) async fn tidy_pack(&self) -> Result<()> {
        self.lock_chore(Chore::Deleting).await?;
        let Some(span) = self.stale_pack().await? else { return Ok(()) };
        let sql = "SELECT first_seq - $1 FROM event_spans WHERE first_seq BETWEEN $1 AND $2 AND pack = $1";
        let left = HashSet::<i64>::from_iter(self.column(sql, &[&span.first_seq, &span.last_seq]).await?);
        let entries = if left.is_empty() { BTreeMap::new() } else { self.entries_of(span.first_seq, &left).await? };
        for (table, column) in [("packs", "first_seq"), ("pack_entries", "pack"), (PACK_WORDS, "rowid")] {
            self.execute(&format!("DELETE FROM {table} WHERE {column} = $1"), &[&span.first_seq]).await?;
        }
        if entries.is_empty() { Ok(()) } else { self.insert_pack(&Pack { span, entries }).await }
    }

    async fn entries_of(&self, pack: i64, offsets: &HashSet<i64>) -> Result<BTreeMap<String, Members>> {
        let mut entries = BTreeMap::new();
        for stored in self.all::<StoredEntry>("SELECT * FROM pack_entries WHERE pack = $1", &[&pack]).await? {
            let mut members = Members::default();
            for offset in Members::read(&stored.members).filter(|offset| offsets.contains(&i64::from(*offset))) {
                members.push(offset);
            }
            if !members.is_empty() {
                entries.insert(stored.entry, members);
            }
        }
        Ok(entries)
    }
}
