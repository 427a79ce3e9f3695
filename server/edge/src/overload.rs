use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use parking_lot::Mutex;

use crate::cpu::{cpu_quota, process_cpu_time};
use crate::{Clock, Meter, Partition, Refusal};

const SAMPLE: Duration = Duration::from_millis(300);
/// Shedding lowers the load, so it must outlast its cause or it would switch on and off.
const HOLD: Duration = Duration::from_secs(5);
const SHORT_SHARE: f64 = 0.8;
const STILL_SHORT_SHARE: f64 = 0.4;
/// Fewer addresses than this are held well enough by their own windows.
const CROWD: usize = 8;
const FAMILIAR: usize = 256;
const FLOOD_PER_SECOND: f64 = 200.0;

/// Anonymous work that can give way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// Rendering a page.
    Render,
    /// Hashing a password.
    Hash,
}

impl Work {
    /// What still passes each second under overload, for each CPU. Neither kind then takes more than about a tenth of it.
    fn allowance(self) -> f64 {
        match self {
            Self::Render => 100.0,
            Self::Hash => 1.5,
        }
    }
}

/// Makes anonymous work give way while the process is short of CPU.
pub struct Overload {
    clock: Clock,
    cpus: f64,
    cpu_time: Box<dyn Fn() -> Duration + Send + Sync>,
    hasher: RandomState,
    state: Mutex<State>,
    meter: Meter,
}

#[derive(Default)]
struct State {
    sampled_at: Duration,
    cpu_time: Duration,
    arrivals: u32,
    /// The last few distinct anonymous callers, with when each was seen.
    callers: [Option<(u64, Duration)>; CROWD],
    favoured_seen: Option<Duration>,
    /// Where signed-in users have come from, latest first.
    familiar: VecDeque<u64>,
    shedding_until: Duration,
    next_turn: [Duration; 2],
}

impl Overload {
    /// Watches this process against its CPU quota.
    pub fn new(clock: Clock) -> Self {
        Self::measuring(clock, cpu_quota(), process_cpu_time)
    }

    /// Watches `cpu_time`, the CPU time used so far, against a quota of `cpus`.
    pub fn measuring(clock: Clock, cpus: f64, cpu_time: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        let state = State { sampled_at: clock.elapsed(), cpu_time: cpu_time(), ..State::default() };
        let meter = Meter::new("ui-overload", clock.clone());
        Self { clock, cpus, cpu_time: Box::new(cpu_time), hasher: RandomState::new(), state: Mutex::new(state), meter }
    }

    /// Notes work that anonymous callers must give way to.
    pub fn note_favoured(&self) {
        self.state.lock().favoured_seen = Some(self.clock.elapsed());
    }

    /// Exempts an address that a signed-in user came from, so that their team can sign in during a flood.
    /// Its own window still holds.
    pub fn note_familiar(&self, caller: &Partition) {
        let caller = self.hasher.hash_one(caller);
        let familiar = &mut self.state.lock().familiar;
        familiar.retain(|known| *known != caller);
        familiar.push_front(caller);
        familiar.truncate(FAMILIAR);
    }

    /// Admits anonymous work, unless it is in excess during an overload.
    pub fn admit(&self, work: Work, caller: &Partition) -> Result<(), Refusal> {
        if self.has_room(work, self.hasher.hash_one(caller)) {
            self.meter.admit();
            Ok(())
        } else {
            Err(self.meter.refuse(caller, None))
        }
    }

    /// Sheds for this long whatever the load, as in a drill or a test.
    pub fn shed_for(&self, span: Duration) {
        self.state.lock().shedding_until = self.clock.elapsed() + span;
    }

    /// Whether anonymous work is being shed now.
    pub fn is_shedding(&self) -> bool {
        self.clock.elapsed() < self.state.lock().shedding_until
    }

    /// The limiter's counts.
    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    fn has_room(&self, work: Work, caller: u64) -> bool {
        let mut state = self.state.lock();
        let now = self.clock.elapsed();
        state.note_arrival(caller, now);
        if now - state.sampled_at >= SAMPLE {
            state.sample((self.cpu_time)(), self.cpus, now);
        }
        if now >= state.shedding_until || state.familiar.contains(&caller) {
            return true;
        }
        let turn = &mut state.next_turn[work as usize];
        let has_turn = now >= *turn;
        if has_turn {
            *turn = now + Duration::from_secs_f64(1.0 / (work.allowance() * self.cpus));
        }
        has_turn
    }
}

impl State {
    fn note_arrival(&mut self, caller: u64, now: Duration) {
        self.arrivals = self.arrivals.saturating_add(1);
        let known = self.callers.iter().position(|seen| seen.is_some_and(|(who, _)| who == caller));
        self.callers[..=known.unwrap_or(CROWD - 1)].rotate_right(1);
        self.callers[0] = Some((caller, now));
    }

    fn sample(&mut self, cpu_time: Duration, cpus: f64, now: Duration) {
        let seconds = (now - self.sampled_at).as_secs_f64();
        let share = cpu_time.saturating_sub(self.cpu_time).as_secs_f64() / seconds / cpus;
        let threshold = if now < self.shedding_until { STILL_SHORT_SHARE } else { SHORT_SHARE };
        let is_short_of_cpu = share >= threshold;

        let is_recent = |seen: Duration| now - seen < HOLD;
        let is_crowd = self.callers[CROWD - 1].is_some_and(|(_, seen)| is_recent(seen));
        let is_flood = f64::from(self.arrivals) / seconds >= FLOOD_PER_SECOND;
        let flood_hurts_others = is_flood && self.favoured_seen.is_some_and(is_recent);
        if is_short_of_cpu && (is_crowd || flood_hurts_others) {
            self.shedding_until = self.shedding_until.max(now + HOLD);
        }
        self.sampled_at = now;
        self.cpu_time = cpu_time;
        self.arrivals = 0;
    }
}
