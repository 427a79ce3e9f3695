//! Waiting long-polls. One ready message wakes one poll, and a wake that goes unused is passed on.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use weir_model::allows;

use super::Wants;

/// Longest waiting first.
#[derive(Default)]
pub struct Waiters(Mutex<Vec<Entry>>);

struct Entry {
    wants: Wants,
    notify: Arc<Notify>,
    /// The type of the message that this poll has been woken for, and has not yet looked for.
    woken_for: Option<String>,
}

pub struct Waiter<'a> {
    waiters: &'a Waiters,
    notify: Arc<Notify>,
    /// The wake that the current look is answering.
    answering: Option<String>,
}

impl Waiters {
    /// Register before the first look, or a commit between the look and the wait would be missed.
    pub fn register(&self, wants: &Wants) -> Waiter<'_> {
        let notify = Arc::new(Notify::new());
        self.0.lock().push(Entry { wants: wants.clone(), notify: notify.clone(), woken_for: None });
        Waiter { waiters: self, notify, answering: None }
    }

    pub fn wake(&self, endpoint: &str, event_type: &str, count: usize) {
        let mut entries = self.0.lock();
        let asleep = entries.iter_mut().filter(|entry| entry.woken_for.is_none() && entry.wants.endpoint == endpoint);
        for entry in asleep.filter(|entry| allows(&entry.wants.event_types, event_type)).take(count) {
            entry.woken_for = Some(event_type.to_owned());
            entry.notify.notify_one();
        }
    }

    pub fn wake_all(&self, is_meant: impl Fn(&str) -> bool) {
        for entry in self.0.lock().iter().filter(|entry| is_meant(&entry.wants.endpoint)) {
            entry.notify.notify_one();
        }
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }
}

impl Waiter<'_> {
    /// Call it after a look that found nothing.
    pub async fn woken(&mut self) {
        self.answering = None;
        self.notify.notified().await;
        let mut entries = self.waiters.0.lock();
        let own = entries.iter_mut().find(|entry| Arc::ptr_eq(&entry.notify, &self.notify));
        self.answering = own.and_then(|entry| entry.woken_for.take());
    }

    /// A poll that took an older message of another type still owes its wake to someone else.
    pub fn took(&mut self, event_type: &str) {
        self.answering.take_if(|woken_for| woken_for == event_type);
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let own = self.waiters.0.lock().extract_if(.., |entry| Arc::ptr_eq(&entry.notify, &self.notify)).next();
        if let Some(entry) = own {
            for event_type in self.answering.iter().chain(&entry.woken_for) {
                self.waiters.wake(&entry.wants.endpoint, event_type, 1);
            }
        }
    }
}
