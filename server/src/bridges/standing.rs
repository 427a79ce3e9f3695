//! How a running bridge stands, for its page and for whichever replica runs it next.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use weir_model::{BridgeState, BridgeStatus};

use crate::error::Result;
use crate::recovery::{Bridges, StoredBridge};
use crate::text::cut;

const REASONS_KEPT: usize = 10;

pub(super) struct Standing {
    name: String,
    records: Arc<Bridges>,
    now: Mutex<StoredBridge>,
    reported: Mutex<BridgeStatus>,
    news: Notify,
    /// Whether a message that is sent back now would be seen soon if it returned. If not, a trial could pass wrongly.
    pub sees_returns: watch::Sender<bool>,
}

impl Standing {
    pub fn new(name: &str, mut stored: StoredBridge, records: Arc<Bridges>) -> Self {
        let reported = Mutex::new(stored.status.clone());
        if stored.status.state == BridgeState::Connected {
            stored.status.state = BridgeState::Connecting;
        }
        Self {
            name: name.to_owned(),
            records,
            now: Mutex::new(stored),
            reported,
            news: Notify::new(),
            sees_returns: watch::Sender::new(false),
        }
    }

    /// False if another replica has the bridge by now.
    pub async fn report(&self) -> Result<bool> {
        let now = self.now.lock().clone();
        let is_news = std::mem::replace(&mut *self.reported.lock(), now.status.clone()) != now.status;
        self.records.report(&self.name, now, is_news).await
    }

    pub async fn has_news(&self) {
        self.news.notified().await;
    }

    pub fn acknowledged_through(&self) -> i64 {
        self.now.lock().acknowledged_through
    }

    pub fn note_acknowledged(&self, mark: i64) {
        self.now.lock().acknowledged_through = mark;
    }

    /// What was left on an earlier connection is offered again on this one.
    pub fn note_connection(&self) {
        let status = &mut self.now.lock().status;
        status.left_count = 0;
        status.left_reasons.clear();
    }

    pub fn note_working(&self) {
        if std::mem::replace(&mut self.now.lock().status.state, BridgeState::Connected) != BridgeState::Connected {
            tracing::info!(bridge = self.name, "a bridge is connected");
            self.news.notify_one();
        }
    }

    pub fn note_failing(&self, error: &anyhow::Error) {
        self.now.lock().status.state = BridgeState::Failing;
        self.note_error(error);
    }

    /// It is logged once, for as long as it stays the same.
    pub fn note_error(&self, error: &anyhow::Error) {
        let text = cut(&format!("{error:#}"), 500);
        let at = self.records.now();
        let status = &mut self.now.lock().status;
        let was_told = status.last_error.as_ref() == Some(&text) && status.last_error_at > Some(at.plus_seconds(-60));
        if !was_told {
            tracing::warn!(bridge = self.name, error = text, "a bridge has failed, and will try again");
            self.news.notify_one();
        }
        status.last_error = Some(text);
        status.last_error_at = Some(at);
    }

    pub fn note_left(&self, reason: String) {
        let status = &mut self.now.lock().status;
        status.left_count += 1;
        if status.left_reasons.len() < REASONS_KEPT {
            tracing::warn!(bridge = self.name, reason, "a dead letter is left with its broker");
            status.left_reasons.push(reason);
        }
    }

    pub fn note_taken(&self, count: usize) {
        let status = &mut self.now.lock().status;
        status.taken += count as i64;
        status.last_taken_at = Some(self.records.now());
    }

    pub fn note_sent_back(&self) {
        self.now.lock().status.sent_back += 1;
    }
}
