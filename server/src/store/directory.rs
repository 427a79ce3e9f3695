use std::collections::HashMap;

use weir_model::{Credential, User};

use super::{Db, Tx};
use crate::error::Result;

/// Who may call, held in memory so that a bad key costs no query.
/// It is reloaded whole on each change. Times of last use and locks in it may be old.
#[derive(Default)]
pub struct Directory {
    pub(super) revision: Option<i64>,
    pub users: HashMap<String, User>,
    pub credentials: HashMap<String, Credential>,
    options: HashMap<String, String>,
}

impl Directory {
    pub fn option<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.options.get(name)?.parse().ok()
    }
}

impl Db {
    pub(super) async fn load_directory(&self, revision: i64) -> Result<Directory> {
        Ok(Directory {
            revision: Some(revision),
            users: self.users().await?.into_iter().map(|user| (user.id.clone(), user)).collect(),
            credentials: self.credentials().await?.into_iter().map(|it| (it.id.clone(), it)).collect(),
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
