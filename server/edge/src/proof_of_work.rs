use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use ring::hmac;

use crate::{Clock, Work};

const CHALLENGE_LIFE_MS: i64 = 120_000;
/// Time to type a password. It outlasts its challenge, so nothing that is forgotten can be redeemed again.
const PLACE_LIFE_MS: i64 = 300_000;
/// A redirect, a form, its answer and a second step, with some to spare.
const RENDERS: u8 = 8;
const EASIEST_BITS: u32 = 15;
const HARDEST_BITS: u32 = 40;
/// This many more places than are being worked off double the work.
const PLACES_PER_BIT: f64 = 4.0;
const MAX_PLACES: usize = 10_000;
const MAX_SOLUTION_BYTES: usize = 100;

/// Sells strangers a place in line for CPU time: a few pages and one password hash.
///
/// A challenge is `time.bits.signature`, and costs no state. A solution is the challenge, a dot and any text, whose
/// SHA-256 begins with that many zero bits. Each buys one place from this process.
pub struct ProofOfWork {
    key: hmac::Key,
    clock: Clock,
    places_per_second: f64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Places that were sold beyond the rate, as of `counted_at`.
    excess: f64,
    counted_at: Duration,
    places: HashMap<String, Place>,
}

struct Place {
    ends_unix_ms: i64,
    renders_left: u8,
    hashes_left: u8,
}

struct Terms {
    issued_unix_ms: i64,
    bits: u32,
}

impl ProofOfWork {
    /// Replicas that share `key` take each other's challenges. Past `places_per_second`, challenges get harder.
    pub fn new(key: &[u8], places_per_second: f64, clock: Clock) -> Self {
        Self { key: hmac::Key::new(hmac::HMAC_SHA256, key), clock, places_per_second, state: Mutex::default() }
    }

    /// One at today's price.
    pub fn challenge(&self) -> String {
        let terms = format!("{}.{}", self.clock.unix_ms(), self.bits(&mut self.state.lock()));
        format!("{terms}.{}", hex::encode(hmac::sign(&self.key, terms.as_bytes())))
    }

    /// Whether the solution holds, and its place has such work left, which is then spent.
    pub fn spend(&self, solution: &str, work: Work) -> bool {
        let Some(terms) = self.solved_terms(solution) else { return false };
        let now = self.clock.unix_ms();
        let state = &mut *self.state.lock();
        if !state.places.contains_key(solution) && !self.sell(state, solution, &terms) {
            return false;
        }
        let Some(place) = state.places.get_mut(solution).filter(|place| now < place.ends_unix_ms) else { return false };
        let left = match work {
            Work::Render => &mut place.renders_left,
            Work::Hash => &mut place.hashes_left,
        };
        left.checked_sub(1).inspect(|rest| *left = *rest).is_some()
    }

    fn sell(&self, state: &mut State, solution: &str, terms: &Terms) -> bool {
        let now = self.clock.unix_ms();
        // Or a challenge from a quiet moment could be solved again and again at its old price.
        let is_current = (now - terms.issued_unix_ms).abs() < CHALLENGE_LIFE_MS && terms.bits + 1 >= self.bits(state);
        if !is_current {
            return false;
        }
        state.places.retain(|_, place| now < place.ends_unix_ms);
        if state.places.len() >= MAX_PLACES {
            return false;
        }
        state.excess += 1.0;
        let place = Place { ends_unix_ms: now + PLACE_LIFE_MS, renders_left: RENDERS, hashes_left: 1 };
        state.places.insert(solution.to_owned(), place);
        true
    }

    fn bits(&self, state: &mut State) -> u32 {
        let now = self.clock.elapsed();
        let worked_off = now.saturating_sub(state.counted_at).as_secs_f64() * self.places_per_second;
        state.excess = (state.excess - worked_off).max(0.0);
        state.counted_at = now;
        (EASIEST_BITS + (state.excess / PLACES_PER_BIT) as u32).min(HARDEST_BITS)
    }

    fn solved_terms(&self, solution: &str) -> Option<Terms> {
        let (challenge, answer) = solution.rsplit_once('.')?;
        let (terms, signature) = challenge.rsplit_once('.').filter(|_| answer.len() <= MAX_SOLUTION_BYTES)?;
        hmac::verify(&self.key, terms.as_bytes(), &hex::decode(signature).ok()?).ok()?;
        let (issued, bits) = terms.split_once('.')?;
        let terms = Terms { issued_unix_ms: issued.parse().ok()?, bits: bits.parse().ok()? };
        let start = *digest(&SHA256, solution.as_bytes()).as_ref().first_chunk()?;
        (u64::from_be_bytes(start).leading_zeros() >= terms.bits).then_some(terms)
    }
}
