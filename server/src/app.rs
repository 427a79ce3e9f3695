use std::ops::Deref;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use weir_edge::Clock;
use weir_model::Timestamp;

use crate::error::{Error, Result};
use crate::identity::oidc::Provider;
use crate::identity::{Hasher, LockTimers};
use crate::limits::Limits;
use crate::pacer::Pacer;
use crate::queue::{Queue, QueueSettings};
use crate::secret;
use crate::settings::Settings;
use crate::store::Store;
use crate::word_index::WordIndex;

/// Everything that an operation needs. It is cheap to clone.
#[derive(Clone)]
pub struct App(Arc<Parts>);

pub struct Parts {
    pub settings: Settings,
    pub clock: Clock,
    pub store: Store,
    pub limits: Limits,
    pub hasher: Hasher,
    pub lock_timers: LockTimers,
    pub queue: Queue,
    pub words: Arc<WordIndex>,
    pub oidc: Option<Provider>,
    pub pacer: Pacer,
    /// Signs cookies. It lives in the database, so that sign-ins survive a restart.
    pub signing_key: Vec<u8>,
    pub shutdown: CancellationToken,
}

impl App {
    pub async fn open(settings: Settings, clock: Clock) -> Result<Self> {
        const SIGNING_KEY: &str = "signing_key";
        let store = Store::open(&settings.database_url, settings.database_connections, clock.clone()).await?;
        let signing_key = match store.directory().option::<String>(SIGNING_KEY) {
            Some(key) => key,
            None => {
                let new = secret::random_hex(64)?;
                store.write(move |tx| async move { tx.set_option_once(SIGNING_KEY, &new).await }).await?
            }
        };
        let limits = Limits::new(&settings.limits, &store);
        let words = WordIndex::new(store.clone());
        let shutdown = CancellationToken::new();
        let queue_settings =
            QueueSettings { max_backlog: settings.max_backlog, announces_groups: settings.webhook.is_some() };
        Ok(Self(Arc::new(Parts {
            queue: Queue::new(store.clone(), words.clone(), limits.buffers.clone(), shutdown.clone(), queue_settings),
            words,
            limits,
            hasher: Hasher::new(&clock),
            lock_timers: LockTimers::default(),
            oidc: settings.oidc.clone().map(Provider::new),
            pacer: Pacer::new(clock.clone()),
            signing_key: hex::decode(signing_key).map_err(Error::internal)?,
            shutdown,
            settings,
            clock,
            store,
        })))
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(self.clock.unix_ms())
    }
}

impl Deref for App {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}
