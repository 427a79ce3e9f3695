//! Renders each watched view once for all who watch it, at most a few times a second.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use weir_app::{Context, Posted, Region};
use weir_model::Role;

use crate::app::App;
use crate::error::{Error, Result};
use crate::messages::overview;
use crate::pages::load::{self, Parts};
use crate::pages::view::View;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// For what changes with time alone, such as an agent that has stopped polling.
const REFRESH: Duration = Duration::from_secs(30);
/// The limiters are in memory, and announce nothing.
const SECURITY_REFRESH: Duration = Duration::from_secs(1);

/// The regions of a view, each with a hash of its text; or why they could not be made.
pub type Snapshot = Result<Arc<Vec<(u64, Region)>>, String>;

#[derive(Clone)]
pub enum Subject {
    Page(View),
    /// For the hub: a region of JSON for each endpoint.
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
                    let rendered = render(&app, role, &subject).await.map_err(|error| error.detail);
                    snapshot.send_if_modified(|held| replace_if_different(held, rendered));
                }
            }
            // With many views, this keeps rendering to a quarter of the time.
            sleep((started.elapsed() * 3).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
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
        |snapshot: &Snapshot| snapshot.clone().map(|regions| regions.iter().map(|(hash, _)| *hash).collect::<Vec<_>>());
    let differs = held.as_ref().map(hashes) != Some(hashes(&new));
    *held = Some(new);
    differs
}

async fn render(app: &App, role: Role, subject: &Subject) -> Result<Arc<Vec<(u64, Region)>>> {
    let regions = match subject {
        Subject::Page(view) if !view.has_live_parts() => Vec::new(),
        Subject::Page(view) => {
            load::page(app, &Context { role, now: app.now(), posted: Posted::default() }, view, Parts::Live)
                .await?
                .into_regions()
        }
        Subject::Endpoints => {
            let overview = overview::overview(app).await?;
            let unrouted = serde_json::json!({"endpointId": null, "counts": {"unrouted": overview.counts.unrouted}});
            let endpoints = overview.endpoints.into_iter().map(|health| {
                (health.endpoint.id.clone(), serde_json::json!({"endpointId": health.endpoint.id, "paused": health.endpoint.paused, "counts": health.counts}))
            });
            let region =
                |(id, json)| serde_json::to_string(&json).map(|html| Region { id, html }).map_err(Error::internal);
            endpoints.chain([(String::new(), unrouted)]).map(region).collect::<Result<_>>()?
        }
    };
    let hashed = |region: Region| {
        let mut hasher = DefaultHasher::new();
        region.html.hash(&mut hasher);
        (hasher.finish(), region)
    };
    Ok(Arc::new(regions.into_iter().map(hashed).collect()))
}

/// The regions that differ from what was last sent, which is then brought up to date.
pub fn unsent<'a>(regions: &'a [(u64, Region)], sent: &mut crate::limits::SentRegions) -> Vec<&'a Region> {
    regions
        .iter()
        .filter(|(hash, region)| sent.insert(region.id.clone(), *hash) != Some(*hash))
        .map(|(_, region)| region)
        .collect()
}
