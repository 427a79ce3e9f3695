//! The brokers' door. A bridge is an agent inside Weir: it brings dead letters in as failed messages, and takes resubmits
//! back to where they failed.

mod broker;
mod conventions;
mod envelope;
mod inbound;
mod outbound;
mod rabbitmq;
mod receipts;
mod sqs;
mod standing;

use std::sync::Arc;
use std::time::Duration;

use broker::Broker;
use standing::Standing;
use tokio::time::{Instant, sleep, timeout_at};
use weir_model::BridgeKind;

use crate::queue::Queue;
use crate::recovery::Bridges;
use crate::settings::{AwsEnvironment, BridgeSettings};

const REPORT_EVERY: Duration = Duration::from_secs(2);
/// It stops by itself before another replica may take over.
const LONGEST_UNREPORTED: Duration = Duration::from_secs(8);

/// One bridge, while this process runs it.
struct Bridge {
    settings: BridgeSettings,
    broker: Box<dyn Broker>,
    queue: Arc<Queue>,
    standing: Standing,
    records: Arc<Bridges>,
}

impl Bridge {
    fn return_to(&self) -> Option<&str> {
        self.settings.return_to.as_deref().map(|queue| self.broker.name_of(queue))
    }
}

/// Runs the bridge whenever no other replica does. It never returns.
pub async fn run(settings: BridgeSettings, aws: AwsEnvironment, queue: Arc<Queue>, records: Arc<Bridges>) {
    loop {
        if let Ok(Some(stored)) = records.hold(&settings).await {
            let broker: Box<dyn Broker> = match settings.kind {
                BridgeKind::RabbitMq => Box::new(rabbitmq::RabbitMq::new(&settings)),
                BridgeKind::Sqs => Box::new(sqs::Sqs::new(&settings, aws.clone())),
            };
            let standing = Standing::new(&settings.name, stored, records.clone());
            let bridge = Arc::new(Bridge {
                settings: settings.clone(),
                broker,
                queue: queue.clone(),
                standing,
                records: records.clone(),
            });
            tokio::select! {
                () = keep_hold(&bridge.standing) => tracing::warn!(bridge = settings.name, "this replica has lost its hold on a bridge"),
                () = inbound::run(&bridge) => {}
                () = outbound::run(&bridge) => {}
            }
        }
        sleep(REPORT_EVERY).await;
    }
}

async fn keep_hold(standing: &Standing) {
    let mut deadline = Instant::now() + LONGEST_UNREPORTED;
    while Instant::now() < deadline {
        let began = Instant::now();
        match timeout_at(deadline, standing.report()).await {
            Ok(Ok(true)) => deadline = began + LONGEST_UNREPORTED,
            Ok(Ok(false)) => return,
            _ => {}
        }
        timeout_at(deadline.min(began + REPORT_EVERY), standing.has_news()).await.ok();
    }
}
