//! Renders each watched view once for all who watch it, at most a few times a second.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use weir_edge::Rate;
use weir_model::Reach;

use super::Live;
use super::search_turns::SearchTurns;
use super::snapshot::{Piece, Snapshot};
use crate::error::{Error, Result};
use crate::http::{Liveness, PageLoader};
use crate::rights::{Operator, Target};

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// While the CPU is short, what operators ask for matters more than what they merely watch.
const PAUSE_IN_OVERLOAD: Duration = Duration::from_secs(3);
/// For what changes with time alone, such as an agent that has stopped polling.
const REFRESH: Duration = Duration::from_secs(30);

pub enum Subject {
    Page {
        address: String,
        liveness: Liveness,
        loader: PageLoader,
        /// Whether it has filters, which may make it as dear as any search.
        is_search: bool,
    },
    /// For the hub: a piece for each endpoint.
    Endpoints,
}

#[derive(Default)]
pub struct Views {
    /// The renderer runs for as long as this has entries.
    watched: Mutex<HashMap<Audience, Arc<Watched>>>,
    added: Notify,
    search_turns: Mutex<SearchTurns>,
}

/// Those who are shown the same.
#[derive(PartialEq, Eq, Hash)]
struct Audience {
    address: Option<String>,
    reach: Reach,
}

struct Watched {
    subject: Subject,
    /// The first to watch, whose rights are those of the whole audience.
    operator: Operator,
    snapshot: watch::Sender<Option<Snapshot>>,
    /// Since when it has been waiting to be rendered.
    due_since: Mutex<Option<Instant>>,
}

impl Live {
    /// Only the newest snapshot is ever kept, so a slow watcher builds up no backlog.
    pub(super) fn watch(self: &Arc<Self>, operator: &Operator, subject: Subject) -> watch::Receiver<Option<Snapshot>> {
        let address = if let Subject::Page { address, .. } = &subject { Some(address.clone()) } else { None };
        let mut watched = self.views.watched.lock();
        if watched.is_empty() {
            tokio::spawn(self.clone().keep_rendering());
        }
        let view = watched.entry(Audience { address, reach: operator.reach.clone() }).or_insert_with(|| {
            self.views.added.notify_one();
            Arc::new(Watched {
                subject,
                operator: operator.clone(),
                snapshot: watch::Sender::new(None),
                due_since: Mutex::default(),
            })
        });
        let mut receiver = view.snapshot.subscribe();
        receiver.mark_changed();
        receiver
    }

    async fn keep_rendering(self: Arc<Self>) {
        let mut changes = self.health.changes();
        let mut refreshed = Instant::now();
        let mut has_changed = true;
        while let Some(mut views) = self.views.still_watched() {
            let started = Instant::now();
            let renders_all = has_changed || started - refreshed >= REFRESH;
            if renders_all {
                refreshed = started;
            }
            for view in views.iter().filter(|view| renders_all || !view.is_current()) {
                view.due_since.lock().get_or_insert(started);
            }
            views.retain(|view| view.due_since.lock().is_some());
            views.sort_by_key(|view| *view.due_since.lock());
            for view in views.iter().filter(|view| self.views.has_turn(view, self.limits.search_rate())) {
                *view.due_since.lock() = None;
                self.refresh(view).await;
            }
            // With many views, this keeps rendering to a quarter of the time.
            let shortest = if self.limits.gate.overload.is_shedding() { PAUSE_IN_OVERLOAD } else { SHORTEST_PAUSE };
            sleep((started.elapsed() * 3).clamp(shortest, LONGEST_PAUSE)).await;
            has_changed = tokio::select! {
                biased;
                waited = timeout(Duration::from_secs(1), changes.changed()) => waited.is_ok(),
                () = self.views.added.notified() => false,
            };
        }
    }

    async fn refresh(&self, view: &Watched) {
        // A bug in one page must not freeze all the others.
        let rendered = AssertUnwindSafe(self.render(view)).catch_unwind().await;
        let rendered = rendered.unwrap_or_else(|_| Err(Error::internal("a page panicked")));
        let new = Some(rendered.map(Arc::new).map_err(|error| error.detail));
        view.snapshot.send_if_modified(|held| std::mem::replace(held, new) != *held);
    }

    async fn render(&self, Watched { subject, operator, .. }: &Watched) -> Result<Vec<Piece>> {
        match subject {
            Subject::Page { liveness: Liveness::Never, .. } => Ok(Vec::new()),
            Subject::Page { address, loader, .. } => {
                loader.regions(address, operator).await?.iter().map(|region| Piece::new(region.id, region)).collect()
            }
            Subject::Endpoints => {
                let overview = self.health.overview(&self.rights.authorize(operator, Target::default()).await?).await?;
                let endpoints = overview.endpoints.iter().map(|health| {
                    let id = &health.endpoint.id;
                    Piece::new(
                        id,
                        &json!({"endpointId": id, "paused": health.endpoint.paused, "counts": health.counts}),
                    )
                });
                let unrouted = json!({"endpointId": null, "counts": {"unrouted": overview.counts.unrouted}});
                endpoints.chain(operator.reach.may_read("").then(|| Piece::new("", &unrouted))).collect()
            }
        }
    }
}

impl Views {
    fn has_turn(&self, view: &Watched, search_rate: Option<Rate>) -> bool {
        !matches!(view.subject, Subject::Page { is_search: true, .. })
            || search_rate.is_none_or(|rate| self.search_turns.lock().take(&view.operator.partition, rate))
    }

    /// Forgets those that nobody watches. `None` if that leaves none.
    fn still_watched(&self) -> Option<Vec<Arc<Watched>>> {
        let mut watched = self.watched.lock();
        watched.retain(|_, view| view.snapshot.receiver_count() > 0);
        (!watched.is_empty()).then(|| watched.values().cloned().collect())
    }
}

impl Watched {
    /// Whether only a commit could outdate its snapshot.
    fn is_current(&self) -> bool {
        matches!(*self.snapshot.borrow(), Some(Ok(_)))
            && !matches!(self.subject, Subject::Page { liveness: Liveness::EverySecond, .. })
    }
}
