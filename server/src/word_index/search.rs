//! One search: candidates from the index, each of which is then read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use weir_model::{Match, Message, MessageFilter};

use super::entries::Entries;
use super::matching::matches;
use super::{Query, WordIndex};
use crate::error::{Error, Result};
use crate::masks::{Mask, Masks};
use crate::rights::Operator;
use crate::store::{Clause, Cursor, SEARCH_DEADLINE, Searchable, Span, WordList};

/// One page reads no more than this, and the next goes on from there.
const MAX_CANDIDATES: usize = 5_000;
const MAX_BYTES_READ: usize = 128 << 20;
/// It leaves time for one more round before the deadline, so that a slow search gives a short page rather than an error.
const LONGEST_PAGE: Duration = Duration::from_secs(2);
const LARGEST_ROUND: usize = 800;
const MAX_IDS_LOOKED_UP: usize = 3;

pub struct Found {
    /// Newest first, with what matched. Only that is masked yet.
    pub messages: Vec<Message>,
    /// The last that was read, if the search stopped short of both a full page and the end.
    pub stopped_at: Option<Cursor>,
}

/// The field of a match that only a masked value made.
const MASKED_VALUE: &str = "a masked value";

impl Found {
    pub fn by_masked_values(&self) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(|message| message.matches.iter().any(|found| found.field == MASKED_VALUE))
    }
}

/// A message that matches, if nothing is masked.
struct Hit {
    texts: Searchable,
    /// The terms that it has as an id.
    ids: Vec<String>,
    matches: Option<Vec<Match>>,
}

impl Hit {
    fn match_again(&mut self, query: &Query, mask: &Mask) {
        if mask.session_alias.is_some() {
            let session_id = self.texts.session_id.to_lowercase();
            self.ids.retain(|id| !session_id.starts_with(&id.to_lowercase()));
        }
        mask.searchable(&mut self.texts);
        let of_masked_value = || vec![Match { field: MASKED_VALUE.into(), ..Match::default() }];
        self.matches = matches(query, &self.texts, &self.ids).or(query.matches_masked_values.then(of_masked_value));
    }
}

struct Search<'a> {
    index: &'a WordIndex,
    query: Arc<Query>,
    filter: &'a MessageFilter,
    clauses: Arc<[Clause]>,
    /// What satisfies the clauses, and is not in the index yet.
    unindexed: Vec<(WordList, Vec<Span>)>,
    bytes_read: usize,
}

struct Candidate {
    message: Message,
    /// The terms that it has as an id.
    ids: Vec<String>,
}

impl WordIndex {
    /// Stops once it has `limit` or more.
    pub async fn find(
        &self,
        by: &Operator,
        query: Query,
        filter: &MessageFilter,
        after: Cursor,
        limit: usize,
    ) -> Result<Found> {
        let finding = Box::pin(self.read_page(query, filter, after, limit));
        self.store.searches().run(by.fairness_key(), SEARCH_DEADLINE, finding).await
    }

    async fn read_page(&self, query: Query, filter: &MessageFilter, mut after: Cursor, limit: usize) -> Result<Found> {
        let began = Instant::now();
        let mut search = Search::begin(self, query, filter).await?;
        let mut messages = Vec::new();
        let mut read = 0;
        let mut round = limit;
        loop {
            let candidates = search.candidates(after, round).await?;
            let is_last_round = candidates.len() < round;
            if let Some(Candidate { message, .. }) = candidates.last() {
                after = Cursor { at: message.enqueued_time_utc, seq: message.seq };
            }
            read += candidates.len();
            messages.extend(search.verify(candidates).await?);
            if is_last_round || messages.len() >= limit {
                return Ok(Found { messages, stopped_at: None });
            }
            if read >= MAX_CANDIDATES || search.bytes_read >= MAX_BYTES_READ || began.elapsed() >= LONGEST_PAGE {
                return Ok(Found { messages, stopped_at: Some(after) });
            }
            // Larger rounds, unless the messages are large.
            round =
                (round * 2).min(LARGEST_ROUND).min(limit.max(read * (MAX_BYTES_READ / 8) / search.bytes_read.max(1)));
        }
    }

    /// Call it before the index is read: whatever leaves these lists meanwhile has entered the index by then.
    async fn scan_unindexed(&self, list: WordList, clauses: &Arc<[Clause]>) -> Result<Vec<Span>> {
        let _turn = self.scans.acquire().await.map_err(Error::internal)?;
        let mut spans = Vec::new();
        let mut after_mark = 0;
        loop {
            let batch = self.store.searches().unindexed(list, after_mark).await?;
            let Some(last) = batch.items.last() else { return Ok(spans) };
            after_mark = last.mark;
            let clauses = clauses.clone();
            let scanning = tokio::task::spawn_blocking(move || {
                Vec::from_iter(batch.items.iter().filter(|it| Entries::of(it).satisfy(&clauses)).map(|it| it.span))
            });
            spans.extend(scanning.await.map_err(Error::internal)?);
            if !batch.has_more {
                return Ok(spans);
            }
        }
    }
}

impl<'a> Search<'a> {
    async fn begin(index: &'a WordIndex, query: Query, filter: &'a MessageFilter) -> Result<Self> {
        let mut clauses = query.clauses(index.store.reindex_below().await?.is_some());
        if clauses.is_empty() {
            clauses = query.clauses(false);
        }
        let clauses = Arc::from(clauses);
        let mut unindexed = Vec::new();
        for list in WordList::ALL {
            unindexed.push((list, index.scan_unindexed(list, &clauses).await?));
        }
        Ok(Self { index, query: Arc::new(query), filter, clauses, unindexed, bytes_read: 0 })
    }

    /// The next `count` that may match, newest first.
    async fn candidates(&self, after: Cursor, count: usize) -> Result<Vec<Candidate>> {
        let store = self.index.store.searches();
        let limit = count as i64;
        let mut by_words = store.messages_with_words(&self.clauses, self.filter, after, limit).await?;
        for (_, spans) in &self.unindexed {
            by_words.extend(
                store
                    .messages_in_spans(spans, self.filter, Span { first_seq: 0, last_seq: after.seq - 1 }, limit)
                    .await?,
            );
        }
        let mut all = BTreeMap::from_iter(
            by_words.into_iter().map(|message| (message.seq, Candidate { message, ids: Vec::new() })),
        );
        for id in self.query.terms.iter().filter_map(|term| term.id.as_ref()).take(MAX_IDS_LOOKED_UP) {
            for spelling in BTreeSet::from([id.clone(), id.to_lowercase(), id.to_uppercase()]) {
                for message in store.messages_with_id(&spelling, self.filter, after, limit).await? {
                    all.entry(message.seq).or_insert(Candidate { message, ids: Vec::new() }).ids.push(id.clone());
                }
            }
        }
        Ok(all.into_values().rev().take(count).collect())
    }

    async fn verify(&mut self, candidates: Vec<Candidate>) -> Result<Vec<Message>> {
        let ids = Arc::new(HashMap::<_, _>::from_iter(candidates.iter().map(|it| (it.message.seq, it.ids.clone()))));
        let mut matched = HashMap::<i64, Vec<Match>>::new();
        let mut unread = Vec::from_iter(candidates.iter().map(|it| it.message.seq));
        while !unread.is_empty() {
            let _turn = self.index.scans.acquire().await.map_err(Error::internal)?;
            let batch = self.index.store.searches().searchable(&unread).await?;
            let last_read = batch.items.last().filter(|_| batch.has_more).map_or(i64::MAX, |last| last.mark);
            unread.retain(|seq| *seq > last_read);
            self.bytes_read += batch.items.iter().map(|item| item.payload.len()).sum::<usize>();
            let query = self.query.clone();
            let ids = ids.clone();
            let reading = tokio::task::spawn_blocking(move || {
                Vec::from_iter(batch.items.into_iter().filter_map(|texts| {
                    let ids = ids.get(&texts.mark)?.clone();
                    Some(Hit { matches: Some(matches(&query, &texts, &ids)?), texts, ids })
                }))
            });
            let mut hits = reading.await.map_err(Error::internal)?;
            let match_again = |mask: &Mask, hit: &mut Hit| {
                if mask.is_needed() {
                    hit.match_again(&self.query, mask);
                }
            };
            Masks::of(&self.index.store).apply(&mut hits, |hit| Some(hit.texts.mark), match_again).await?;
            matched.extend(hits.into_iter().filter_map(|hit| Some((hit.texts.mark, hit.matches?))));
        }
        let with_matches =
            |Candidate { message, .. }| Some(Message { matches: matched.remove(&message.seq)?, ..message });
        Ok(candidates.into_iter().filter_map(with_matches).collect())
    }
}
