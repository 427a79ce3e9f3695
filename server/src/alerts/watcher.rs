//! Opens and resolves alerts. Every replica looks, and they take turns to write, so each change happens once.

use std::sync::Arc;

use weir_model::{AlertRule, Timestamp, Trigger};

use super::Lookout;
use super::plan::{Situation, Step};
use crate::error::Result;
use crate::signals::Event;
use crate::store::{Db, LiveAlert, Store, Trouble, Tx};

const STEPS_IN_A_COMMIT: usize = 100;
/// An alert that follows this many of its own within ten minutes is flapping.
const FLAPS: i64 = 2;
const FLAP_WINDOW_SECONDS: i64 = 10 * Timestamp::MINUTE;

pub struct Watcher {
    store: Store,
    lookout: Lookout,
}

struct Look {
    rules: Vec<AlertRule>,
    troubles: Vec<Trouble>,
    began_at: Timestamp,
}

impl Watcher {
    pub fn new(lookout: Lookout) -> Self {
        Self { store: lookout.store.clone(), lookout }
    }

    /// It writes only if something has changed.
    pub async fn look(&self) -> Result<()> {
        let began_at = self.store.now();
        let rules = self.store.alert_rules().await?;
        let troubles = self.lookout.troubles(&rules).await?;
        let look = Arc::new(Look { rules: rules.into_iter().map(|stored| stored.rule).collect(), troubles, began_at });
        let mut has_more = !look.steps(&self.store, self.store.now()).await?.is_empty();
        while has_more {
            let look = look.clone();
            has_more = self.store.write(move |tx| async move { look.take_some_steps(&tx).await }).await?;
        }
        Ok(())
    }
}

impl Look {
    async fn steps(&self, db: &Db, now: Timestamp) -> Result<Vec<Step>> {
        let live = db.live_alerts().await?;
        if live.is_empty() && self.troubles.is_empty() {
            return Ok(Vec::new());
        }
        let channels = db.alert_channels().await?.into_iter().filter(|channel| channel.gone_at.is_none());
        let channels = &Vec::from_iter(channels.map(|channel| channel.id));
        let mut steps = Situation { rules: &self.rules, channels, troubles: &self.troubles, now }.steps(live);
        // All of a storm opens before any of it is told, so that it makes one digest.
        steps.sort_by_key(|step| !matches!(step, Step::Begin(_)));
        Ok(steps)
    }

    /// True if more may follow.
    async fn take_some_steps(&self, tx: &Tx) -> Result<bool> {
        tx.lock_alerts().await?;
        let steps = self.steps(tx, tx.now()).await?;
        let is_cut_short = steps.len() > STEPS_IN_A_COMMIT;
        let mut has_begun = false;
        let mut has_moved = false;
        for step in steps.into_iter().take(STEPS_IN_A_COMMIT) {
            let is_beginning = matches!(step, Step::Begin(_));
            let is_taken = self.take(tx, step).await?;
            has_begun |= is_taken && is_beginning;
            has_moved |= is_taken;
        }
        Ok(has_begun || is_cut_short && has_moved)
    }

    /// False if it could not be taken.
    async fn take(&self, tx: &Tx, step: Step) -> Result<bool> {
        match step {
            Step::Begin(alert) => return self.begin(tx, alert).await,
            Step::Update { mut alert, opens, to_tell } => {
                if opens {
                    tx.log(event(&alert, false));
                }
                for channel in &to_tell {
                    if !tx.queue_notice(channel, &alert.id, false).await? {
                        tracing::warn!(channel, alert = alert.id, "a channel is too far behind to be told of an alert");
                    }
                }
                alert.told_channels.extend(to_tell);
                tx.save_live_alert(&alert).await?;
            }
            Step::Resolve(alert) => {
                for channel in &alert.told_channels {
                    tx.queue_notice(channel, &alert.id, true).await?;
                }
                tx.resolve_alert(&alert.id).await?;
                tx.log(event(&alert, true));
            }
            Step::Forget(alert) => tx.delete_alert(&alert.id).await?,
        }
        Ok(true)
    }

    async fn begin(&self, tx: &Tx, alert: LiveAlert) -> Result<bool> {
        let earlier = tx.precedents(&alert.trouble, tx.now().plus_seconds(-FLAP_WINDOW_SECONDS)).await?;
        // Another replica has seen it end since this one began to look.
        if earlier.last_resolved_at > Some(self.began_at) {
            return Ok(false);
        }
        let of_group = match alert.trouble.kind {
            Trigger::ReturningGroup => tx.last_silence_of_group(&alert.trouble.subject).await?,
            _ => None,
        };
        let silenced_until = earlier.silenced_until.max(of_group).filter(|until| *until > tx.now());
        if alert.opened_at.is_some() {
            tx.log(event(&alert, false));
        }
        tx.save_live_alert(&LiveAlert { is_flapping: earlier.count >= FLAPS, silenced_until, ..alert })
            .await
            .map(|()| true)
    }
}

fn event(LiveAlert { id, trouble, .. }: &LiveAlert, is_resolved: bool) -> Event {
    let endpoint = trouble.endpoint_id.clone();
    Event::Alert { alert: id.clone(), rule: trouble.rule_id.clone(), kind: trouble.kind, endpoint, is_resolved }
}
