//! The share of the CPU that TLS handshakes may take. The rest stays with the connections that are established.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::Duration;

use parking_lot::Mutex;

use crate::{Clock, Meter, Refusal};

/// For each of the two lines.
const SHARE: f64 = 0.2;
/// How much unused time a line keeps.
const BURST: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const FIRST_GUESS: Duration = Duration::from_micros(300);
const FAMILIAR: usize = 256;

pub(crate) struct Handshakes {
    pub meter: Meter,
    clock: Clock,
    cpus: f64,
    state: Mutex<State>,
}

struct State {
    /// A moving average, since it depends on the key and on the machine.
    cost: Duration,
    /// Latest first.
    familiar: VecDeque<IpAddr>,
    for_anybody: Line,
    for_familiar: Line,
}

/// Its times are [`BURST`] ahead of the clock, so that it starts with that much saved.
#[derive(Default)]
struct Line {
    next_turn: Duration,
}

impl Handshakes {
    pub fn new(clock: Clock, cpus: f64) -> Self {
        let state = State {
            cost: FIRST_GUESS,
            familiar: VecDeque::new(),
            for_anybody: Line::default(),
            for_familiar: Line::default(),
        };
        Self { meter: Meter::new("tls-handshakes", clock.clone()), clock, cpus, state: Mutex::new(state) }
    }

    /// Returns how long to wait for it.
    pub fn book_turn(&self, peer: IpAddr) -> Result<Duration, Refusal> {
        let now = self.clock.elapsed();
        let mut state = self.state.lock();
        let length = state.cost.div_f64(SHARE * self.cpus);
        let reserved = state.familiar.contains(&peer).then(|| state.for_familiar.book(now, length)).flatten();
        let wait = reserved.or_else(|| state.for_anybody.book(now, length));
        drop(state);
        wait.inspect(|_| self.meter.admit()).ok_or_else(|| self.meter.refuse(&peer, None))
    }

    pub fn note_cost(&self, cost: Duration) {
        let average = &mut self.state.lock().cost;
        // It rises faster than it falls, or cheap handshakes would make room for dear ones.
        let weight = if cost > *average { 8 } else { 64 };
        *average = (*average * (weight - 1) + cost) / weight;
    }

    pub fn note_familiar(&self, peer: IpAddr) {
        let familiar = &mut self.state.lock().familiar;
        if familiar.front() != Some(&peer) {
            familiar.retain(|known| *known != peer);
            familiar.push_front(peer);
            familiar.truncate(FAMILIAR);
        }
    }
}

impl Line {
    fn book(&mut self, now: Duration, length: Duration) -> Option<Duration> {
        let turn = self.next_turn.max(now);
        let wait = turn.saturating_sub(now + BURST);
        (wait <= LONGEST_WAIT).then(|| {
            self.next_turn = turn + length;
            wait
        })
    }
}
