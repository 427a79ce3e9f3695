//! Fixed windows that hold across replicas. The local window mirrors the database's count, so that an
//! exhausted partition costs no query, and so that counting can go on locally in an outage.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use weir_edge::{Allowance, Refusal, Window};

use crate::app::App;
use crate::secret;

const PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn spend(app: &App, window: &Window, partition: &str, generation: i64) -> Result<Allowance, Refusal> {
    super::refuse_if_exhausted(window, partition)?;
    let (rate, meter, now) = (window.rate(), window.meter(), app.now());
    let key = secret::hash(&format!("{} {generation} {partition}", meter.policy()));
    let counted = tokio::time::timeout(PATIENCE, app.store.count_in_window(&key, rate.period, now)).await;
    let Ok(Ok((used, ends_at))) = counted else {
        if !app.limits.counting_locally.swap(true, Relaxed) {
            tracing::warn!("{}", super::report::COUNTING_LOCALLY);
        }
        return window.spend(partition);
    };
    if app.limits.counting_locally.swap(false, Relaxed) {
        tracing::info!("rate limits are shared with the other replicas again");
    }

    let used = u32::try_from(used).unwrap_or(u32::MAX);
    let reset = Duration::from_millis((ends_at.0 - now.0).max(1) as u64);
    if !window.adopt(partition, used, reset) {
        return window.spend(partition);
    }
    let remaining = rate.limit.checked_sub(used).ok_or_else(|| meter.refuse(partition, Some(reset)))?;
    meter.admit();
    Ok(Allowance { limit: rate.limit, remaining, reset })
}
