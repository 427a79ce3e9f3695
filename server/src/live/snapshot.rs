//! A view as it was last rendered, in pieces, so that each watcher is sent only those that changed.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use crate::error::{Error, Result};

/// The pieces of a view, or why they could not be made.
pub type Snapshot = Result<Arc<Vec<Piece>>, String>;

/// A region of a page, or an endpoint's counts, as the JSON that every watcher is sent.
pub struct Piece {
    id: String,
    json: String,
    hash: u64,
}

/// What one watcher remembers: a hash of each piece that it has been sent.
#[derive(Default)]
pub struct Sent(HashMap<String, u64>);

impl Piece {
    pub fn new(id: &str, content: &impl serde::Serialize) -> Result<Self> {
        let json = serde_json::to_string(content).map_err(Error::internal)?;
        Ok(Self { id: id.to_owned(), hash: BuildHasherDefault::<DefaultHasher>::new().hash_one(&json), json })
    }
}

impl PartialEq for Piece {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Sent {
    /// The JSON of the pieces that differ from what was last sent, which is then brought up to date.
    pub fn news<'a>(&mut self, pieces: &'a [Piece]) -> Vec<&'a str> {
        let is_new = |piece: &&Piece| self.0.insert(piece.id.clone(), piece.hash) != Some(piece.hash);
        pieces.iter().filter(is_new).map(|piece| &*piece.json).collect()
    }
}
