//! What a bridge needs of a broker. An error here means that the connection is of no more use.

use anyhow::Result;
use async_trait::async_trait;
use weir_model::Header;

/// As for a payload.
pub(super) const MAX_BODY: usize = 1 << 20;
/// The header by which a message that was sent back is known if it returns.
pub(super) const MARK: &str = "x-weir-attempt";

#[async_trait]
pub(super) trait Broker: Send + Sync {
    async fn inbox(&self) -> Result<Box<dyn Inbox>>;
    async fn outbox(&self) -> Result<Box<dyn Outbox>>;
    /// Of a queue as the settings give it.
    fn name_of<'q>(&self, queue: &'q str) -> &'q str {
        queue
    }
}

/// Letters come in rounds. Those of a round stay with the broker until it is acknowledged, and no other is handed over
/// meanwhile, so after a crash only one round is in doubt.
#[async_trait]
pub(super) trait Inbox: Send {
    /// Waits a few seconds at most.
    async fn take(&mut self) -> Result<Haul>;
    /// Removes the round's letters from the broker, but for those that were left.
    async fn acknowledge(&mut self) -> Result<()>;
    /// Call it every few seconds while doing neither.
    async fn keep_alive(&mut self) -> Result<()>;
}

#[async_trait]
pub(super) trait Outbox: Send {
    async fn send(&mut self, parcel: &Parcel) -> Result<Verdict>;
    async fn close(&mut self);
}

/// A few mebibytes at most.
#[derive(Default)]
pub(super) struct Haul {
    pub letters: Vec<Letter>,
    /// Why each of the others cannot be taken.
    pub left: Vec<String>,
    pub ends_round: bool,
    /// The queue seems to have more.
    pub is_full: bool,
}

pub(super) struct Letter {
    pub body: Vec<u8>,
    /// Its properties too. Values are whole, and in words.
    pub headers: Vec<Header>,
    /// The same, exactly, in whatever form its broker's outbox reads.
    pub wire: String,
    pub identity: Identity,
    pub death: Option<Death>,
}

/// A hash, which is the same when the broker delivers the letter again.
pub(super) enum Identity {
    Unique(String),
    /// Another letter may have it too.
    Likeness {
        hash: String,
        is_redelivered: bool,
    },
}

/// What the broker itself says of the failure.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Death {
    pub queue: Option<String>,
    pub reason: String,
}

pub(super) struct Parcel {
    pub queue: String,
    pub body: Vec<u8>,
    pub wire: String,
    pub mark: String,
    /// New for each attempt.
    pub id: String,
}

pub(super) enum Verdict {
    Confirmed,
    /// The same again would be refused again.
    Refused(String),
}

pub(super) fn too_large(bytes: u64, id: Option<&str>) -> String {
    let name = id.map(|id| format!(", with the id {},", crate::text::cut(id, 100))).unwrap_or_default();
    format!("One of {}{name} is over the limit of 1 MiB.", weir_app::format::count(bytes as i64, "byte"))
}
