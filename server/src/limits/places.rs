//! The ceiling on long-polls: so many run, and so many more wait their turn, oldest first.
//!
//! A poll that runs is mostly idle, and must not keep work waiting. So it gives way, with an early 204, to a poll:
//! - that has work;
//! - whose endpoint holds far fewer places;
//! - whose endpoint has had no place for a while. That is slow on purpose, since the poll that gives way comes
//!   straight back, and with more endpoints than places it would otherwise never end.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use weir_edge::{Meter, Refusal};

use crate::signals::{Prospects, Wants};
use crate::store::Store;

const LONGEST_WITHOUT_A_PLACE: Duration = Duration::from_millis(750);

pub struct Places {
    permit_limit: usize,
    queue_limit: usize,
    meter: Meter,
    store: Store,
    polls: Mutex<Polls>,
}

#[derive(Default)]
struct Polls {
    /// Oldest first, like `queued`.
    running: Vec<Running>,
    queued: VecDeque<Arc<Poll>>,
    /// For each endpoint that has been refused since it last got a place, the first time that it was.
    refused_since: HashMap<String, Duration>,
}

struct Running {
    poll: Arc<Poll>,
    is_idle: bool,
}

struct Poll {
    wants: Wants,
    admitted: Notify,
    displaced: Notify,
}

/// A poll's place, running or queued. Dropping it frees it.
pub struct Place {
    places: Arc<Places>,
    poll: Arc<Poll>,
}

impl Places {
    pub fn new(policy: &'static str, permit_limit: usize, queue_limit: usize, store: Store) -> Arc<Self> {
        let meter = Meter::new(policy, store.clock().clone());
        Arc::new(Self { permit_limit, queue_limit, meter, store, polls: Mutex::default() })
    }

    /// Waits for a turn, or is refused at once if there is no place. `caller` is for the log alone.
    pub async fn acquire(self: &Arc<Self>, wants: Wants, caller: &str) -> Result<Place, Refusal> {
        let mut prospects = self.prospects().watch();
        let poll = Arc::new(Poll { wants, admitted: Notify::new(), displaced: Notify::new() });
        if !self.enter(&poll) {
            return Err(self.meter.refuse(caller, None));
        }
        let place = Place { places: self.clone(), poll };
        loop {
            tokio::select! {
                biased;
                () = place.poll.admitted.notified() => break,
                Ok(()) = prospects.changed() => self.polls.lock().let_queued_displace(self.prospects()),
            }
        }
        self.meter.admit();
        Ok(place)
    }

    fn enter(&self, poll: &Arc<Poll>) -> bool {
        let mut polls = self.polls.lock();
        let endpoint = &poll.wants.endpoint;
        if polls.running.len() < self.permit_limit {
            polls.run(poll.clone());
        } else if polls.queued.len() < self.queue_limit {
            polls.queued.push_back(poll.clone());
            polls.let_queued_displace(self.prospects());
        } else if let Some(idle) = polls.owed_to(&poll.wants, self.prospects(), |other| other != endpoint) {
            polls.displace(idle);
            polls.run(poll.clone());
        } else if let Some(idle) = polls.owed_for_waiting(endpoint, self.store.clock().elapsed()) {
            polls.displace(idle);
            polls.queued.push_back(poll.clone());
            polls.run_oldest_queued();
        } else {
            return false;
        }
        polls.refused_since.remove(endpoint);
        true
    }

    fn prospects(&self) -> &Prospects {
        &self.store.signals().prospects
    }

    pub fn permit_limit(&self) -> usize {
        self.permit_limit
    }

    pub fn queue_limit(&self) -> usize {
        self.queue_limit
    }

    pub fn running(&self) -> usize {
        self.polls.lock().running.len()
    }

    pub fn idle(&self) -> usize {
        self.polls.lock().running.iter().filter(|running| running.is_idle).count()
    }

    pub fn queued(&self) -> usize {
        self.polls.lock().queued.len()
    }

    pub fn meter(&self) -> &Meter {
        &self.meter
    }
}

impl Polls {
    fn run(&mut self, poll: Arc<Poll>) {
        poll.admitted.notify_one();
        self.running.push(Running { poll, is_idle: false });
    }

    fn run_oldest_queued(&mut self) {
        if let Some(oldest) = self.queued.pop_front() {
            self.run(oldest);
        }
    }

    fn displace(&mut self, index: usize) {
        self.running.remove(index).poll.displaced.notify_one();
    }

    fn let_queued_displace(&mut self, prospects: &Prospects) {
        let mut at = 0;
        while let Some(queued) = self.queued.get(at).cloned() {
            if let Some(idle) = self.owed_to(&queued.wants, prospects, |_| true) {
                self.queued.remove(at);
                self.displace(idle);
                self.run(queued);
            } else {
                at += 1;
            }
        }
    }

    /// The idle poll, of an endpoint that `may_give_way`, which owes its place for work or for fairness.
    fn owed_to(&self, wants: &Wants, prospects: &Prospects, may_give_way: impl Fn(&String) -> bool) -> Option<usize> {
        // One like it is asleep, and has either seen that there is nothing or is about to be woken.
        let is_covered = self.running.iter().any(|running| running.is_idle && running.poll.wants == *wants);
        if is_covered {
            return self.owed_for_fairness(&wants.endpoint);
        }
        if prospects.may_have_work(wants) {
            return self.idlest(may_give_way).map(|idle| idle.index);
        }
        self.owed_for_fairness(&wants.endpoint)
    }

    fn owed_for_fairness(&self, endpoint: &str) -> Option<usize> {
        let own = self.running.iter().filter(|running| running.poll.wants.endpoint == endpoint).count();
        self.idlest(|other| other != endpoint).filter(|idle| idle.endpoint_holds >= 2 * own + 2).map(|idle| idle.index)
    }

    /// Notes the refusal, if no place is owed yet.
    fn owed_for_waiting(&mut self, endpoint: &String, now: Duration) -> Option<usize> {
        let mut holders = self.running.iter().map(|running| &running.poll).chain(&self.queued);
        if holders.any(|poll| poll.wants.endpoint == *endpoint) {
            return None;
        }
        let since = *self.refused_since.entry(endpoint.clone()).or_insert(now);
        self.idlest(|_| true).filter(|_| now - since >= LONGEST_WITHOUT_A_PLACE).map(|idle| idle.index)
    }

    /// The oldest idle poll of the endpoint that runs the most.
    fn idlest(&self, may_give_way: impl Fn(&String) -> bool) -> Option<Idle> {
        let mut held = HashMap::<&str, usize>::new();
        for running in &self.running {
            *held.entry(&running.poll.wants.endpoint).or_default() += 1;
        }
        let idle =
            self.running.iter().enumerate().filter(|(_, it)| it.is_idle && may_give_way(&it.poll.wants.endpoint));
        let idle = idle.map(|(index, it)| Idle {
            index,
            endpoint_holds: held.get(&*it.poll.wants.endpoint).copied().unwrap_or(0),
        });
        idle.rev().max_by_key(|idle| idle.endpoint_holds)
    }

    fn find(&mut self, poll: &Arc<Poll>) -> Option<&mut Running> {
        self.running.iter_mut().find(|running| Arc::ptr_eq(&running.poll, poll))
    }
}

struct Idle {
    index: usize,
    endpoint_holds: usize,
}

impl Place {
    /// Idles until `woken` is ready. False if the poll has given its place away meanwhile.
    pub async fn idle_until(&self, woken: impl Future<Output = ()>) -> bool {
        self.set_idle(true);
        tokio::select! {
            () = woken => {}
            () = self.poll.displaced.notified() => {}
        }
        self.set_idle(false)
    }

    fn set_idle(&self, is_idle: bool) -> bool {
        let mut polls = self.places.polls.lock();
        let Some(running) = polls.find(&self.poll) else { return false };
        running.is_idle = is_idle;
        if is_idle {
            polls.let_queued_displace(self.places.prospects());
        }
        true
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut polls = self.places.polls.lock();
        polls.queued.retain(|poll| !Arc::ptr_eq(poll, &self.poll));
        polls.running.retain(|running| !Arc::ptr_eq(&running.poll, &self.poll));
        if polls.running.len() < self.places.permit_limit {
            polls.run_oldest_queued();
        }
    }
}
