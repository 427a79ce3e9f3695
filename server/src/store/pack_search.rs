//! Finds the messages whose words are in [`super::packs`].

use std::collections::BTreeSet;

use weir_model::{Message, MessageFilter};

use super::dialect::json;
use super::pack_pages::postings;
use super::record::record;
use super::value::Binder;
use super::words::{PACK_WORDS, WordQuery};
use super::{Clause, Db, Members, Span};
use crate::error::Result;

const MAX_PACKS_AT_ONCE: i64 = 16;

struct Page {
    pack: i64,
    postings: String,
}

record!(Page { pack, postings });

impl Db {
    /// Packs can overlap, so it goes on until none is left that could hold a newer message than those that it has.
    pub(super) async fn messages_in_packs(
        &self,
        query: &WordQuery,
        clauses: &[Clause],
        filter: &MessageFilter,
        mut range: Span,
        limit: i64,
    ) -> Result<Vec<Message>> {
        let mut found = Vec::new();
        let mut below = range.last_seq.saturating_add(1);
        let mut at_once = 1;
        loop {
            let packs = self.packs_with_words(query, range, below, at_once).await?;
            let Some(earliest) = packs.last() else { return Ok(found) };
            below = *earliest;
            at_once = (at_once * 4).min(MAX_PACKS_AT_ONCE);
            let members = self.members_with_words(&packs, clauses).await?;
            let members = Vec::from_iter(members.range(..=range.last_seq).copied());
            let spans = self.spans_at(&members, filter, range, limit).await?;
            found.extend(self.messages_in_spans(&spans, filter, range, limit).await?);
            found.sort_unstable_by_key(|message| std::cmp::Reverse(message.seq));
            found.truncate(limit as usize);
            range.narrow_to_page(&found, limit);
        }
    }

    /// The newest of the spans that begin at these, and have a message that is wanted.
    async fn spans_at(&self, first_seqs: &[i64], filter: &MessageFilter, range: Span, limit: i64) -> Result<Vec<Span>> {
        if first_seqs.is_empty() {
            return Ok(Vec::new());
        }
        let listed = json(first_seqs)?;
        let mut binder = Binder(vec![&range.first_seq, &range.last_seq, &listed]);
        let sql = format!(
            "SELECT first_seq, last_seq FROM event_spans WHERE first_seq {} AND {} ORDER BY first_seq DESC LIMIT {limit}",
            self.among_numbers("$3"),
            self.span_has_allowed(filter, &mut binder)
        );
        self.all(&sql, &binder.0).await
    }

    /// Those that may have a match in `range`, and begin `below` this. The latest is first.
    async fn packs_with_words(&self, query: &WordQuery, range: Span, below: i64, limit: i64) -> Result<Vec<i64>> {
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
    async fn members_with_words(&self, packs: &[i64], clauses: &[Clause]) -> Result<BTreeSet<i64>> {
        let mut by_clause = vec![BTreeSet::new(); clauses.len()];
        for Page { pack, postings: text } in self.pages_for(packs, clauses).await? {
            for posting in postings(&text) {
                for (_, seqs) in clauses.iter().zip(&mut by_clause).filter(|(it, _)| it.is_satisfied_by(posting.entry))
                {
                    seqs.extend(posting.offsets().map(|offset| pack + i64::from(offset)));
                }
            }
        }
        Ok(by_clause.into_iter().reduce(|all, next| &all & &next).unwrap_or_default())
    }

    /// Those on which the packs would have the clauses' entries.
    async fn pages_for(&self, packs: &[i64], clauses: &[Clause]) -> Result<Vec<Page>> {
        let mut ranges = Vec::new();
        for clause in clauses {
            let end = if clause.is_prefix { char::MAX.to_string() } else { String::new() };
            ranges.extend(clause.any_of.iter().map(|entry| [entry.clone(), entry.clone() + &end]));
        }
        // Or prefixes of one another would each read much of the pack.
        ranges.sort_unstable();
        ranges.dedup_by(|[_, high], [_, earlier_high]| high <= earlier_high);
        let sql = format!(
            "WITH wanted AS MATERIALIZED (SELECT CAST(listed.value AS BIGINT) AS pack, bounds.value->>0 AS low, bounds.value->>1 AS high
                FROM {} AS listed CROSS JOIN {} AS bounds)
             SELECT pack, coalesce((SELECT string_agg(postings, '') FROM pack_pages page WHERE page.pack = wanted.pack AND first_entry
                BETWEEN coalesce((SELECT max(first_entry) FROM pack_pages earlier
                    WHERE earlier.pack = wanted.pack AND first_entry <= low), low) AND high), '') AS postings FROM wanted",
            self.json_values("$2"),
            self.json_rows()
        );
        self.all(&sql, &[&json(ranges)?, &json(packs)?]).await
    }
}
