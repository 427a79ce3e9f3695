use std::collections::{BTreeMap, BTreeSet, HashMap};

use weir_model::{Credential, Endpoint, User};

use super::{Db, Tx};
use crate::error::Result;

/// The small tables that every request consults, held in memory so that a bad key costs no query.
/// It is reloaded whole on each change. Times of last use and locks in it may be old.
#[derive(Default)]
pub struct Directory {
    pub users: HashMap<String, User>,
    pub credentials: HashMap<String, Credential>,
    pub endpoints: BTreeMap<String, Endpoint>,
    /// Event types, by endpoint.
    pub subscriptions: HashMap<String, BTreeSet<String>>,
    options: HashMap<String, String>,
}

impl Directory {
    pub fn option<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.options.get(name)?.parse().ok()
    }

    pub fn is_subscribed(&self, endpoint: &str, event_type: &str) -> bool {
        self.subscriptions.get(endpoint).is_some_and(|types| types.contains(event_type))
    }

    pub fn subscribers(&self, event_type: &str) -> Vec<String> {
        self.endpoints.keys().filter(|endpoint| self.is_subscribed(endpoint, event_type)).cloned().collect()
    }
}

impl Db {
    pub(super) async fn load_directory(&self) -> Result<Directory> {
        let mut subscriptions = HashMap::<String, BTreeSet<String>>::new();
        for (endpoint, event_type) in self.all("SELECT endpoint_id, event_type_id FROM subscriptions", &[]).await? {
            subscriptions.entry(endpoint).or_default().insert(event_type);
        }
        let endpoints: Vec<Endpoint> = self.all("SELECT * FROM endpoints", &[]).await?;
        Ok(Directory {
            users: self.users().await?.into_iter().map(|user| (user.id.clone(), user)).collect(),
            credentials: self.credentials().await?.into_iter().map(|it| (it.id.clone(), it)).collect(),
            endpoints: endpoints.into_iter().map(|endpoint| (endpoint.id.clone(), endpoint)).collect(),
            subscriptions,
            options: self.all::<(String, String)>("SELECT name, value FROM options", &[]).await?.into_iter().collect(),
        })
    }
}

impl Tx {
    pub async fn set_option(&self, name: &str, value: &str) -> Result<()> {
        let sql = "INSERT INTO options (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
        self.change_directory(sql, &[&name, &value]).await.map(drop)
    }

    /// Returns the value that stands, which is an earlier one if there was one.
    pub async fn set_option_once(&self, name: &str, value: &str) -> Result<String> {
        let sql = "INSERT INTO options (name, value) VALUES ($1, $2) ON CONFLICT (name) DO NOTHING";
        self.change_directory(sql, &[&name, &value]).await?;
        Ok(self.scalar("SELECT value FROM options WHERE name = $1", &[&name]).await?.unwrap_or_default())
    }
}
