//! Commit first, then acknowledge.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio::time::sleep;
use weir_model::{Header, MessageRef};

use super::Bridge;
use super::broker::{Inbox, Letter, MARK};
use super::conventions;
use super::envelope::{self, Envelope};
use super::receipts::Receipts;
use crate::error::{Error, Result};
use crate::queue::OutsideFailure;
use crate::text::cut;

const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// A connection that breaks with letters in hand has them requeued, which a quorum queue counts against them.
const LONGEST_PAUSE: Duration = Duration::from_secs(1_800);
const HEADERS_SHOWN: usize = 100;
const SHOWN_OF_A_VALUE: usize = 300;
/// Senders choose the names of types, so one bridge must not be able to fill the catalog.
const MAX_TYPES: usize = 500;

struct Importer<'a> {
    bridge: &'a Bridge,
    types: HashSet<String>,
    /// Connections in a row that have broken with letters in hand, and acknowledged none.
    broken_rounds: u32,
}

/// A letter, read.
struct Incoming {
    failure: OutsideFailure,
    /// The attempt of which it is the return.
    returns: Option<MessageRef>,
}

pub(super) async fn run(bridge: &Bridge) {
    let mut importer = Importer { bridge, types: HashSet::new(), broken_rounds: 0 };
    loop {
        let Err(error) = importer.serve_one_connection().await;
        bridge.standing.sees_returns.send_replace(false);
        bridge.standing.note_failing(&error);
        sleep((RETRY_PAUSE * 4_u32.pow(importer.broken_rounds.saturating_sub(1).min(5))).min(LONGEST_PAUSE)).await;
    }
}

impl Importer<'_> {
    async fn serve_one_connection(&mut self) -> anyhow::Result<std::convert::Infallible> {
        let Bridge { broker, standing, settings, records, queue } = self.bridge;
        let mut inbox = broker.inbox().await?;
        let mut receipts = Receipts::new(settings.publisher(), standing.acknowledged_through(), records.now().0);
        standing.note_connection();
        let mut has_letters = false;
        loop {
            let haul = inbox.take().await?;
            let taken_at = records.now();
            standing.sees_returns.send_replace(!haul.is_full);
            haul.left.into_iter().for_each(|reason| standing.note_left(reason));
            if !haul.letters.is_empty() {
                self.broken_rounds += u32::from(!std::mem::replace(&mut has_letters, true));
                self.store_patiently(&mut *inbox, &mut receipts, haul.letters).await?;
            }
            if haul.ends_round && std::mem::take(&mut has_letters) {
                inbox.acknowledge().await?;
                self.broken_rounds = 0;
                standing.note_acknowledged(receipts.mark);
                standing.report().await.map_err(cannot_store)?;
                receipts.begin_round(records.now().0);
            }
            if !haul.is_full {
                queue.end_quiet_times(&settings.name, taken_at).await.map_err(cannot_store)?;
            }
            standing.note_working();
        }
    }

    /// It keeps the letters in hand until Weir takes them, and only then minds a connection that has broken meanwhile.
    async fn store_patiently(
        &mut self,
        inbox: &mut dyn Inbox,
        receipts: &mut Receipts,
        letters: Vec<Letter>,
    ) -> anyhow::Result<()> {
        let standing = &self.bridge.standing;
        let mut unread = letters.into_iter().peekable();
        let mut by_queue = BTreeMap::<String, Vec<Incoming>>::new();
        let mut connection = Ok(());
        loop {
            let storing = async {
                while let Some(letter) = unread.peek() {
                    if let Some(key) = receipts.key_for(&self.bridge.queue, &letter.identity).await? {
                        let (queue, incoming) = self.read(letter, key).await?;
                        by_queue.entry(queue).or_default().push(incoming);
                    }
                    unread.next();
                }
                while let Some(first) = by_queue.first_entry() {
                    self.store(first.key(), first.get()).await?;
                    standing.note_taken(first.remove().len());
                }
                Ok(())
            };
            let Err(error) = storing.await else { return connection };
            standing.note_failing(&cannot_store(error));
            // Sending back is what makes room.
            standing.sees_returns.send_replace(true);
            sleep(RETRY_PAUSE).await;
            if connection.is_ok() {
                connection = inbox.keep_alive().await.context("The connection broke while Weir could store nothing");
            }
        }
    }

    /// Returns it with the name of its endpoint.
    async fn read(&mut self, letter: &Letter, idempotency_key: String) -> Result<(String, Incoming)> {
        let settings = &self.bridge.settings;
        let dead_letter_queue = self.bridge.broker.name_of(&settings.queue);
        let reading = conventions::read(&letter.headers, letter.death.as_ref(), dead_letter_queue);
        let endpoint =
            conventions::as_name(reading.origin.queue_or(self.bridge.return_to()).unwrap_or(dead_letter_queue))
                .unwrap_or(settings.name.clone());
        let header = |name| letter.headers.iter().find(|header| header.name == name).map(|header| &*header.value);
        let returns =
            header(MARK).and_then(|mark| envelope::marked_attempt(mark, &letter.body, reading.origin.queue.as_deref()));
        let stored = envelope::to_payload(&letter.body);
        let shortened = |header: &Header| Header {
            name: header.name.clone(),
            kind: header.kind.clone(),
            value: cut(&header.value, SHOWN_OF_A_VALUE),
        };
        let envelope = Envelope {
            origin: reading.origin,
            form: stored.form,
            wire: letter.wire.clone(),
            headers: letter.headers.iter().take(HEADERS_SHOWN).map(shortened).collect(),
        };
        let failure = OutsideFailure {
            event_type_id: self.admitted_type(reading.event_type).await?,
            payload: stored.payload,
            envelope: serde_json::to_string(&envelope).map_err(Error::internal)?,
            idempotency_key,
            correlation_id: header("correlation_id").filter(|id| !id.trim().is_empty()).map(|id| cut(id, 255)),
            complaint: reading.complaint,
        };
        Ok((endpoint, Incoming { failure, returns }))
    }

    async fn admitted_type(&mut self, named: Option<String>) -> Result<String> {
        let Bridge { queue, settings, .. } = self.bridge;
        let named = named.filter(|id| self.types.len() < MAX_TYPES || queue.takes_letters_of(id));
        let id = queue.admit_type(&settings.publisher(), named).await?;
        self.types.insert(id.clone());
        Ok(id)
    }

    /// It can be repeated.
    async fn store(&self, endpoint: &str, letters: &[Incoming]) -> Result<()> {
        let Bridge { queue, settings, records, .. } = self.bridge;
        let mut new = Vec::new();
        for Incoming { failure, returns } in letters {
            let is_known = match returns {
                Some(at) => queue.take_return(&settings.name, at, &failure.complaint).await?,
                None => false,
            };
            new.extend((!is_known).then(|| failure.clone()));
        }
        if new.is_empty() {
            return Ok(());
        }
        queue.take_failures(&records.agent_for(settings, endpoint).await?, &settings.publisher(), new).await
    }
}

fn cannot_store(error: Error) -> anyhow::Error {
    anyhow!("Weir cannot store dead letters, which stay with the broker: {}", error.detail)
}
