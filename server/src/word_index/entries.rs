//! What the index holds of a message. It only finds candidates, which [`super::matching`] then reads.
//!
//! Besides words it has pairs, such as `10·0` of an address and `status·returned` of a field, since each of those words
//! may be in every message.

use super::texts::{self, Place, Text};
use super::words::{is_uuid, normalise, split};
use crate::store::{Clause, Searchable};

/// No word holds either.
pub(super) const JOINT: &str = "·";
pub(super) const OUTSIDE_PAYLOAD: &str = "§";
/// A longer value has the one entry `key·` in place of a pair for each word. So has a value with no words.
const MAX_WORDS_PAIRED_WITH_KEY: usize = 6;
/// A repeated entry does no harm, and below this many bytes it costs less to store than to find.
const DEDUPLICATE_FROM_BYTES: usize = 4_096;

/// Each with a space after it.
#[derive(Default)]
pub(super) struct Entries {
    text: String,
    /// Whether each gets a second, marked entry, which those who may not see payloads search.
    is_outside_payload: bool,
}

/// Such a word narrows a search enough by itself, and its pairs would only bloat the index.
pub(super) fn is_rare(word: &str) -> bool {
    word.len() >= 5 && word.bytes().any(|byte| byte.is_ascii_digit())
}

impl Entries {
    pub fn of(source: &Searchable) -> Self {
        let mut entries = Self { text: String::with_capacity(2 * source.payload.len()), is_outside_payload: false };
        texts::for_each(source, true, &mut |text| entries.add_text(&text));
        entries
    }

    fn add_text(&mut self, Text { place, path, text }: &Text<'_>) {
        self.is_outside_payload = !place.is_payload();
        let key = normalise(path.last().unwrap_or(&""));
        let key = split(&key).last().map(|word| word.folded);
        if let Some(key) = key.as_deref().filter(|_| text.is_some_and(|text| split(text).next().is_none())) {
            return self.add(&[key, JOINT]);
        }
        let key = key.filter(|key| !is_rare(key));
        let Some(text) = text else { return key.iter().for_each(|key| self.add(&[key, JOINT, "null"])) };
        // A generated id has an index of its own.
        if *place == Place::Session && is_uuid(text) {
            return;
        }
        let mut before = None;
        for (index, word) in split(text).enumerate() {
            // Most words of a long text have no entry but themselves.
            if word.is_plain && index > MAX_WORDS_PAIRED_WITH_KEY {
                self.add(&[word.written]);
                before = Some(word.folded);
                continue;
            }
            let paired_key = key.as_deref().filter(|_| index < MAX_WORDS_PAIRED_WITH_KEY);
            self.add_form(&word.folded, paired_key);
            word.for_each_other_form(|form| self.add_form(form, paired_key));
            if let Some(key) = key.as_deref().filter(|_| index == MAX_WORDS_PAIRED_WITH_KEY) {
                self.add(&[key, JOINT]);
            }
            let is_joined = word.is_joined();
            let word = Some(word.folded).filter(|word| !is_rare(word));
            if let Some((before, word)) = before.as_deref().zip(word.as_deref()).filter(|_| is_joined) {
                self.add(&[before, JOINT, word]);
            }
            before = word;
        }
    }

    fn add_form(&mut self, form: &str, key: Option<&str>) {
        self.add(&[form]);
        if let Some(key) = key.filter(|_| !is_rare(form)) {
            self.add(&[key, JOINT, form]);
        }
    }

    #[inline]
    fn add(&mut self, parts: &[&str]) {
        self.push(parts);
        if self.is_outside_payload {
            self.text.push_str(OUTSIDE_PAYLOAD);
            self.push(parts);
        }
    }

    #[inline]
    fn push(&mut self, parts: &[&str]) {
        parts.iter().for_each(|part| self.text.push_str(part));
        self.text.push(' ');
    }

    /// Some may come twice.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.text.split_ascii_whitespace()
    }

    pub fn satisfy(&self, clauses: &[Clause]) -> bool {
        clauses.iter().all(|clause| {
            // Most texts lack even the letters, which is far quicker to see.
            clause.any_of.iter().any(|wanted| self.text.contains(wanted))
                && self.iter().any(|entry| clause.is_satisfied_by(entry))
        })
    }

    /// With spaces between them.
    pub fn into_text(mut self, must_sort: bool) -> String {
        self.text.pop();
        if self.text.len() < DEDUPLICATE_FROM_BYTES && !must_sort {
            return self.text;
        }
        let mut entries: Vec<&str> = self.iter().collect();
        entries.sort_unstable();
        entries.dedup();
        entries.join(" ")
    }
}
