use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::{Clock, Meter, Share, Shares};

/// The settings of [`Circuits`].
#[derive(Clone, Copy, Debug)]
pub struct CircuitLimits {
    /// Open circuits in the process.
    pub max_active: usize,
    /// Open circuits for one user.
    pub max_per_user: usize,
    /// Dropped circuits that can be resumed.
    pub max_retained: usize,
    /// For how long.
    pub retention: Duration,
}

impl Default for CircuitLimits {
    fn default() -> Self {
        Self { max_active: 200, max_per_user: 25, max_retained: 25, retention: Duration::from_secs(60) }
    }
}

/// How many circuits there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CircuitCounts {
    /// Those that are open.
    pub active: usize,
    /// Those that dropped and can resume.
    pub retained: usize,
}

/// A circuit was refused by the setting that this names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CeilingReached(pub &'static str);

/// One exact count of live connections.
pub struct Circuits {
    limits: CircuitLimits,
    clock: Clock,
    users: Shares,
    ledger: Mutex<Ledger>,
    /// The counts of the process-wide ceiling.
    pub ceiling: Meter,
    /// The counts of the per-user ceiling.
    pub per_user: Meter,
}

struct Ledger {
    active: usize,
    /// Oldest first.
    retained: VecDeque<Retained>,
}

struct Retained {
    token: String,
    sign_in: String,
    until: Duration,
}

/// One circuit's place. Dropping it frees the place and retains its token; see [`Slot::close`].
pub struct Slot {
    circuits: Arc<Circuits>,
    /// What the client presents to resume.
    pub token: String,
    /// Whether it takes up a dropped circuit.
    pub resumed: bool,
    sign_in: String,
    retain: bool,
    _share: Share,
}

impl Circuits {
    /// No circuits yet, and these limits.
    pub fn new(limits: CircuitLimits, clock: Clock) -> Arc<Self> {
        Arc::new(Self {
            limits,
            users: Shares::default(),
            ledger: Mutex::new(Ledger { active: 0, retained: VecDeque::new() }),
            ceiling: Meter::new("MaxActiveCircuits", clock.clone()),
            per_user: Meter::new("MaxPerUser", clock.clone()),
            clock,
        })
    }

    /// Takes a slot for `user`. A `resume` token counts only for the sign-in that it was given to.
    pub fn open(self: &Arc<Self>, user: &str, sign_in: &str, resume: Option<&str>) -> Result<Slot, CeilingReached> {
        let refuse = |meter: &Meter| CeilingReached(meter.refuse(user, None).policy);
        let token = new_token();
        let mut ledger = self.current_ledger();
        let share = self.users.take(user, self.limits.max_per_user).ok_or_else(|| refuse(&self.per_user))?;
        if ledger.active >= self.limits.max_active {
            return Err(refuse(&self.ceiling));
        }
        ledger.active += 1;
        self.ceiling.admit();
        self.per_user.admit();

        let kept = ledger.retained.iter().position(|kept| Some(&*kept.token) == resume && kept.sign_in == sign_in);
        let resumed = kept.and_then(|at| ledger.retained.remove(at)).is_some();
        Ok(Slot { circuits: self.clone(), token, resumed, sign_in: sign_in.to_owned(), retain: true, _share: share })
    }

    /// The counts at this instant.
    pub fn counts(&self) -> CircuitCounts {
        let ledger = self.current_ledger();
        CircuitCounts { active: ledger.active, retained: ledger.retained.len() }
    }

    fn current_ledger(&self) -> parking_lot::MutexGuard<'_, Ledger> {
        let mut ledger = self.ledger.lock();
        let now = self.clock.elapsed();
        while ledger.retained.pop_front_if(|kept| kept.until <= now).is_some() {}
        ledger
    }
}

impl Slot {
    /// Frees the place and retains nothing.
    pub fn close(mut self) {
        self.retain = false;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let Circuits { limits, clock, .. } = &*self.circuits;
        let mut ledger = self.circuits.current_ledger();
        ledger.active -= 1;
        if self.retain {
            ledger.retained.push_back(Retained {
                token: std::mem::take(&mut self.token),
                sign_in: std::mem::take(&mut self.sign_in),
                until: clock.elapsed() + limits.retention,
            });
            if ledger.retained.len() > limits.max_retained {
                ledger.retained.pop_front();
            }
        }
    }
}

/// The token only picks among one sign-in's own circuits, so it need be unique but not secret.
fn new_token() -> String {
    format!("{:032x}", fastrand::u128(..))
}
