//! A pack's entries as they are stored: in their order, many to a row, each followed by its [`Members`].

use std::collections::BTreeMap;

use super::{Members, Span};

/// SQLite keeps a row of up to a quarter of its page in one piece.
const PAGE_BYTES: usize = 900;

pub struct Pack {
    /// From the first message of its first event, which also names it, to the last of its last.
    pub(super) span: Span,
    /// The entries alone, with spaces between them.
    pub(super) words: String,
    /// Each by its first entry.
    pub(super) pages: BTreeMap<String, String>,
}

/// One entry of a page.
pub(super) struct Posting<'p> {
    pub entry: &'p str,
    members: &'p str,
}

impl Pack {
    pub fn new(span: Span, mut entries: Vec<(&str, Members)>) -> Self {
        entries.sort_unstable_by_key(|(entry, _)| *entry);
        let mut pages = BTreeMap::<String, String>::new();
        for (entry, members) in &entries {
            let posting = [entry, " ", members.as_str(), " "];
            let bytes = entry.len() + members.as_str().len();
            match pages.last_entry().filter(|last| last.get().len() + bytes < PAGE_BYTES) {
                Some(mut last) => last.get_mut().extend(posting),
                None => drop(pages.insert((*entry).to_owned(), posting.concat())),
            }
        }
        Self { span, words: Vec::from_iter(entries.iter().map(|(entry, _)| *entry)).join(" "), pages }
    }
}

impl Posting<'_> {
    pub fn offsets(&self) -> impl Iterator<Item = u16> {
        Members::read(self.members)
    }
}

/// Those of one page, or of several that have been put end to end.
pub(super) fn postings(pages: &str) -> impl Iterator<Item = Posting<'_>> {
    let mut parts = pages.split(' ');
    std::iter::from_fn(move || Some(Posting { entry: parts.next()?, members: parts.next()? }))
}
