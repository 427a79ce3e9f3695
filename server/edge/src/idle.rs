//! Knows which connections are waiting on their client, so that the longest wait can be ended: when it passes
//! the deadline for a head, or to make room for a newcomer.
//!
//! A request only updates its own connection. The list is put right when it is read, which is far rarer.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until};

/// Orders connections by how long they have waited.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    /// When the connection began to wait, as far as the list knows.
    since: Instant,
    number: u64,
}

#[derive(Default)]
pub(crate) struct IdleList {
    places: Mutex<BTreeMap<Place, Weak<Activity>>>,
    opened: AtomicU64,
}

pub(crate) struct Activity {
    list: Arc<IdleList>,
    number: u64,
    pub task: OnceLock<AbortHandle>,
    /// Its next read goes through the slow lane, since it is new or its last answer said so.
    pub is_unwelcome: AtomicBool,
    state: Mutex<State>,
}

struct State {
    phase: Phase,
    waiting_since: Instant,
    listed: Option<Place>,
    /// A request's body was not read to its end.
    body_unread: bool,
    /// An answer is waiting for the client to read it, and that has its own deadline.
    sending: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Kept alive since then, after an answer.
    Between(Instant),
    /// With the bytes read so far.
    Head(usize),
    /// It has its own deadline. But it can be shed, or stalled bodies could hold every connection.
    Body,
    Busy,
}

impl IdleList {
    pub fn open(self: &Arc<Self>) -> Arc<Activity> {
        let state = Mutex::new(State {
            phase: Phase::Head(0),
            waiting_since: Instant::now(),
            listed: None,
            body_unread: false,
            sending: false,
        });
        let number = self.opened.fetch_add(1, Relaxed);
        let activity =
            Arc::new(Activity { list: self.clone(), number, task: OnceLock::new(), is_unwelcome: true.into(), state });
        activity.enlist(&mut activity.state.lock());
        activity
    }

    /// Closes the connection that has waited longest. False if none is waiting.
    pub fn shed_one(&self) -> bool {
        let Some(activity) = self.longest_waiting(Instant::now()) else { return false };
        activity.close();
        true
    }

    /// Closes each connection whose head takes longer than `deadline`, or that idles for `keep_alive`. It never returns.
    pub async fn close_slow_heads(&self, deadline: Duration, keep_alive: Duration) {
        loop {
            let now = Instant::now();
            let oldest = self.places.lock().first_key_value().map_or(now, |(place, _)| place.since);
            sleep_until(oldest + deadline).await;
            while let Some(activity) = Instant::now().checked_sub(deadline).and_then(|late| self.longest_waiting(late))
            {
                let state = &mut *activity.state.lock();
                match state.phase {
                    Phase::Busy => {}
                    Phase::Body => activity.restart_wait(state),
                    _ if state.sending => activity.restart_wait(state),
                    Phase::Between(since) if since.elapsed() < keep_alive => {
                        // It is looked at again after another deadline, or when its time is up.
                        state.waiting_since = Instant::now().min(since + keep_alive.saturating_sub(deadline));
                        activity.enlist(state);
                    }
                    Phase::Between(_) | Phase::Head(_) => activity.close(),
                }
            }
        }
    }

    /// Takes the connection that has waited longest off the list, unless it began to wait after `latest`.
    fn longest_waiting(&self, latest: Instant) -> Option<Arc<Activity>> {
        loop {
            let (place, activity) =
                self.places.lock().first_entry().filter(|first| first.key().since <= latest)?.remove_entry();
            let Some(activity) = activity.upgrade() else { continue };
            let mut state = activity.state.lock();
            state.listed = None;
            match state.phase {
                Phase::Busy => {}
                _ if state.waiting_since > place.since => activity.enlist(&mut state),
                _ => return Some(activity.clone()),
            }
        }
    }
}

impl Activity {
    pub fn await_head(self: &Arc<Self>) {
        let state = &mut *self.state.lock();
        self.restart_wait(state);
        state.phase = Phase::Between(state.waiting_since);
    }

    pub fn enter(&self, phase: Phase) {
        let state = &mut *self.state.lock();
        state.phase = phase;
        state.body_unread = phase == Phase::Body;
    }

    pub fn set_sending(self: &Arc<Self>, sending: bool) {
        let state = &mut *self.state.lock();
        state.sending = sending;
        self.restart_wait(state);
    }

    pub fn head_bytes(&self) -> usize {
        if let Phase::Head(read) = self.state.lock().phase { read } else { 0 }
    }

    pub fn has_unread_body(&self) -> bool {
        self.state.lock().body_unread
    }

    pub fn note_read(&self, bytes: usize) {
        let state = &mut *self.state.lock();
        if bytes > 0 {
            state.begin_head();
        }
        if let Phase::Head(read) = &mut state.phase {
            *read += bytes;
        }
    }

    /// A request has come, though none of it has been read.
    pub fn note_arrival(&self) {
        self.state.lock().begin_head();
    }

    fn restart_wait(self: &Arc<Self>, state: &mut State) {
        state.waiting_since = Instant::now();
        self.enlist(state);
    }

    fn enlist(self: &Arc<Self>, state: &mut State) {
        if state.listed.is_none() {
            let place = Place { since: state.waiting_since, number: self.number };
            state.listed = Some(place);
            self.list.places.lock().insert(place, Arc::downgrade(self));
        }
    }

    fn close(&self) {
        if let Some(task) = self.task.get() {
            task.abort();
        }
    }
}

impl State {
    fn begin_head(&mut self) {
        if let Phase::Between(_) = self.phase {
            self.phase = Phase::Head(0);
            self.waiting_since = Instant::now();
        }
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        if let Some(place) = self.state.get_mut().listed {
            self.list.places.lock().remove(&place);
        }
    }
}
