//! Splits text into the words that search matches. Indexing and querying both come through here.

use serde_json::Value;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

const MAX_WORD: usize = 96;
/// A repeated word does no harm, and below this many bytes it costs less to store than to find.
const DEDUPLICATE_FROM_BYTES: usize = 2_048;

/// The words of one message, each with a space after it.
#[derive(Default)]
pub(super) struct Words(String);

impl Words {
    pub fn of_message(session_id: &str, payload: &Value) -> Self {
        let mut words = Self::default();
        // A generated id has an index of its own, and its parts would only bloat this one.
        if !is_id(session_id) {
            words.add_label(session_id);
        }
        words.add_values(payload);
        words
    }

    /// For a session id or an error, which may be searched by those who may not see payloads.
    pub fn add_label(&mut self, text: &str) {
        let mut own = Self::default();
        own.add_text(text);
        for word in own.0.split_terminator(' ') {
            self.add(word);
            self.add(&outside_payload(word));
        }
    }

    fn add_values(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add_text(text),
            Value::Number(number) => self.add_text(number.as_str()),
            Value::Bool(flag) => self.add(if *flag { "true" } else { "false" }),
            Value::Array(items) => items.iter().for_each(|item| self.add_values(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_values(field)),
            Value::Null => {}
        }
    }

    fn add_text(&mut self, text: &str) {
        self.0.reserve(text.len());
        for run in runs(&fold(text)) {
            if run.starts_with(is_unspaced) {
                pieces(run, 1).chain(pieces(run, 2)).for_each(|piece| self.add(piece));
                continue;
            }
            self.add(clip(run));
            // So that 18432 finds ORD18432.
            let letters = run.trim_end_matches(|c: char| c.is_ascii_digit());
            if run.len() - letters.len() >= 3 && letters.chars().all(char::is_alphabetic) {
                self.add(clip(&run[letters.len()..]));
            }
        }
    }

    fn add(&mut self, word: &str) {
        self.0.push_str(word);
        self.0.push(' ');
    }

    pub fn has_all(&self, wanted: &[String]) -> bool {
        // Most texts lack even the letters, which is far quicker to see.
        wanted.iter().all(|word| self.0.contains(word) && self.0.split(' ').any(|own| own == word))
    }

    /// The words, with spaces between them.
    pub fn into_text(mut self, must_sort: bool) -> String {
        self.0.pop();
        if self.0.len() < DEDUPLICATE_FROM_BYTES && !must_sort {
            return self.0;
        }
        let mut words: Vec<&str> = self.0.split(' ').collect();
        words.sort_unstable();
        words.dedup();
        words.join(" ")
    }
}

/// The words that a message must have to match `text`.
pub fn of_query(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for run in runs(&fold(text)) {
        if run.starts_with(is_unspaced) && run.chars().count() > 1 {
            words.extend(pieces(run, 2).map(str::to_owned));
        } else {
            words.push(clip(run).to_owned());
        }
    }
    words.sort();
    words.dedup();
    words
}

/// A word's second entry, under a mark that no word of a payload can hold.
pub fn outside_payload(word: &str) -> String {
    format!("§{word}")
}

pub fn is_id(text: &str) -> bool {
    text.len() == 36 && uuid::Uuid::try_parse(text).is_ok()
}

/// Through upper case and back, so that ß matches SS, and ς matches σ.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let folded = text.nfkc().flat_map(char::to_lowercase).flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    folded.collect::<String>().replace("i\u{307}", "i").nfc().collect()
}

/// Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, in which spaces do not set words apart.
fn is_unspaced(c: char) -> bool {
    if c.is_ascii() {
        return false;
    }
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{9fff}')
        || matches!(c, '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{3ffff}')
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || !c.is_ascii() && (c.is_alphanumeric() || is_combining_mark(c))
}

/// Runs of letters and digits, split again where unspaced script begins or ends.
fn runs(mut text: &str) -> impl Iterator<Item = &str> {
    let is_ascii = text.is_ascii();
    std::iter::from_fn(move || {
        if is_ascii {
            let start = text.bytes().position(|byte| byte.is_ascii_alphanumeric())?;
            let length = text.bytes().skip(start).take_while(u8::is_ascii_alphanumeric).count();
            let (run, rest) = text[start..].split_at(length);
            text = rest;
            return Some(run);
        }
        text = text.trim_start_matches(|c| !is_in_word(c));
        let unspaced = is_unspaced(text.chars().next()?);
        let end = text.find(|c| !is_in_word(c) || is_unspaced(c) != unspaced).unwrap_or(text.len());
        let (run, rest) = text.split_at(end);
        text = rest;
        Some(run)
    })
}

fn pieces(run: &str, chars: usize) -> impl Iterator<Item = &str> {
    let starts = || run.char_indices().map(|(at, _)| at).chain([run.len()]);
    starts().zip(starts().skip(chars)).map(|(start, end)| &run[start..end])
}

fn clip(word: &str) -> &str {
    &word[..word.floor_char_boundary(MAX_WORD)]
}
