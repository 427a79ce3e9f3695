//! Renders each watched view once for all who watch it, at most a few times a second.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use weir_app::{Context, Posted};
use weir_model::{EndpointHealth, Role};

use crate::app::App;
use crate::error::{Error, Result};
use crate::pages::load::{self, Parts};
use crate::pages::view::View;
use crate::recovery::overview;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// While the CPU is short, what operators ask for matters more than what they merely watch.
const PAUSE_IN_OVERLOAD: Duration = Duration::from_secs(3);
/// For what changes with time alone, such as an agent that has stopped polling.
const REFRESH: Duration = Duration::from_secs(30);
/// The limiters are in memory, and announce nothing.
const SECURITY_REFRESH: Duration = Duration::from_secs(1);

/// The pieces of a view, or why they could not be made.
pub type Snapshot = Result<Arc<Vec<Piece>>, String>;

/// A region of a page, or an endpoint's counts, as the JSON that every watcher is sent.
pub struct Piece {
    id: String,
    json: String,
    hash: u64,
}

/// What one watcher remembers: a hash of each piece that it has been sent.
#[derive(Default)]
pub struct Sent(HashMap<String, u64>);

#[derive(Clone)]
pub enum Subject {
    Page(View),
    /// For the hub: a piece for each endpoint.
    Endpoints,
}

#[derive(Clone)]
struct Watched {
    subject: Subject,
    snapshot: watch::Sender<Option<Snapshot>>,
}

#[derive(Default)]
pub struct Views {
    /// By address and role. The renderer runs for as long as this has entries.
    watched: Mutex<HashMap<(String, Role), Watched>>,
    added: Notify,
}

impl Views {
    /// Only the newest snapshot is ever kept, so a slow watcher builds up no backlog.
    pub fn watch(
        self: &Arc<Self>,
        app: &App,
        address: &str,
        role: Role,
        subject: Subject,
    ) -> watch::Receiver<Option<Snapshot>> {
        let mut watched = self.watched.lock();
        if watched.is_empty() {
            tokio::spawn(self.clone().keep_rendering(app.clone()));
        }
        let view = watched.entry((address.to_owned(), role)).or_insert_with(|| {
            self.added.notify_one();
            Watched { subject, snapshot: watch::Sender::new(None) }
        });
        let mut receiver = view.snapshot.subscribe();
        receiver.mark_changed();
        receiver
    }

    async fn keep_rendering(self: Arc<Self>, app: App) {
        let mut changes = app.store.signals().visible.subscribe();
        let (mut refreshed, mut changed) = (Instant::now(), true);
        loop {
            let views: Vec<(Role, Watched)> = {
                let mut watched = self.watched.lock();
                watched.retain(|_, view| view.snapshot.receiver_count() > 0);
                if watched.is_empty() {
                    return;
                }
                watched.iter().map(|((_, role), view)| (*role, view.clone())).collect()
            };
            let started = Instant::now();
            if changed || started - refreshed >= REFRESH {
                (refreshed, changed) = (started, true);
            }
            for (role, Watched { subject, snapshot }) in views {
                let is_current =
                    matches!(*snapshot.borrow(), Some(Ok(_))) && !matches!(subject, Subject::Page(View::Security));
                if changed || !is_current {
                    // A bug in one page must not freeze all the others.
                    let rendered = AssertUnwindSafe(render(&app, role, &subject)).catch_unwind().await;
                    let rendered = rendered.unwrap_or_else(|_| Err(Error::internal("a page panicked")));
                    let rendered = rendered.map_err(|error| error.detail);
                    snapshot.send_if_modified(|held| replace_if_different(held, rendered));
                }
            }
            // With many views, this keeps rendering to a quarter of the time.
            let shortest = if app.limits.gate.overload.is_shedding() { PAUSE_IN_OVERLOAD } else { SHORTEST_PAUSE };
            sleep((started.elapsed() * 3).clamp(shortest, LONGEST_PAUSE)).await;
            changed = tokio::select! {
                biased;
                waited = timeout(SECURITY_REFRESH, changes.changed()) => waited.is_ok(),
                () = self.added.notified() => false,
            };
        }
    }
}

fn replace_if_different(held: &mut Option<Snapshot>, new: Snapshot) -> bool {
    let hashes =
        |snapshot: &Snapshot| snapshot.clone().map(|pieces| pieces.iter().map(|piece| piece.hash).collect::<Vec<_>>());
    let differs = held.as_ref().map(hashes) != Some(hashes(&new));
    *held = Some(new);
    differs
}

async fn render(app: &App, role: Role, subject: &Subject) -> Result<Arc<Vec<Piece>>> {
    let pieces: Result<_> = match subject {
        Subject::Page(view) if !view.has_live_parts() => Ok(Vec::new()),
        Subject::Page(view) => {
            let context = Context { role, now: app.now(), posted: Posted::default() };
            let regions = load::page(app, &context, view, Parts::Live).await?.into_regions();
            regions.iter().map(|region| Piece::new(&region.id, region)).collect()
        }
        Subject::Endpoints => {
            let overview = overview::overview(app).await?;
            let unrouted = json!({"endpointId": null, "counts": {"unrouted": overview.counts.unrouted}});
            let endpoints = overview.endpoints.iter().map(|EndpointHealth { endpoint, counts, .. }| {
                Piece::new(
                    &endpoint.id,
                    &json!({"endpointId": endpoint.id, "paused": endpoint.paused, "counts": counts}),
                )
            });
            endpoints.chain([Piece::new("", &unrouted)]).collect()
        }
    };
    pieces.map(Arc::new)
}

impl Piece {
    fn new(id: &str, content: &impl serde::Serialize) -> Result<Self> {
        let json = serde_json::to_string(content).map_err(Error::internal)?;
        Ok(Self { id: id.to_owned(), hash: BuildHasherDefault::<DefaultHasher>::new().hash_one(&json), json })
    }
}

impl Sent {
    /// The JSON of the pieces that differ from what was last sent, which is then brought up to date.
    pub fn news<'a>(&mut self, pieces: &'a [Piece]) -> Vec<&'a str> {
        let is_new = |piece: &&Piece| self.0.insert(piece.id.clone(), piece.hash) != Some(piece.hash);
        pieces.iter().filter(is_new).map(|piece| &*piece.json).collect()
    }
}
