use weir_model::Timestamp;

use super::record::record;
use super::{Db, Tx};
use crate::error::Result;

pub struct FormResult {
    /// `None` while the form is being carried out, or if that was cut short.
    pub sealed: Option<String>,
    pub at: Timestamp,
}

record!(FormResult { sealed, at });

impl Db {
    pub async fn form_result(&self, id: &str) -> Result<Option<FormResult>> {
        self.first("SELECT sealed, at FROM form_results WHERE id = $1", &[&id]).await
    }
}

impl Tx {
    /// False if somebody has it already.
    pub async fn claim_form(&self, id: &str) -> Result<bool> {
        let sql = "INSERT INTO form_results (id, at) VALUES ($1, $2) ON CONFLICT (id) DO NOTHING";
        Ok(self.execute(sql, &[&id, &self.now()]).await? > 0)
    }

    pub async fn release_form(&self, id: &str) -> Result<()> {
        self.execute("DELETE FROM form_results WHERE id = $1 AND sealed IS NULL", &[&id]).await.map(drop)
    }

    pub async fn save_form_result(&self, id: &str, sealed: &str) -> Result<()> {
        let sql = "INSERT INTO form_results (id, sealed, at) VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET sealed = $2, at = $3";
        self.execute(sql, &[&id, &sealed, &self.now()]).await.map(drop)
    }
}
