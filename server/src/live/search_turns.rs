//! A circuit spends no budget, so the filters that one user watches take turns, at the rate that searches are allowed.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;
use weir_edge::Rate;

/// As many as a few tabs open at once.
const BURST: u32 = 5;

#[derive(Default)]
pub(super) struct SearchTurns {
    /// When each user will have their whole burst again.
    rested_at: HashMap<String, Instant>,
}

impl SearchTurns {
    pub fn take(&mut self, user: &str, rate: Rate) -> bool {
        let now = Instant::now();
        let turn: Duration = rate.period / rate.limit;
        self.rested_at.retain(|_, at| *at > now);
        let rested_at = self.rested_at.entry(user.to_owned()).or_insert(now);
        let has_turn = *rested_at + turn <= now + turn * BURST.min(rate.limit);
        if has_turn {
            *rested_at += turn;
        }
        has_turn
    }
}
