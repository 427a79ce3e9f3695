use weir_model::Classification;

use super::{Db, Tx};
use crate::error::Result;

impl Db {
    /// The latest revision, with the attempt that it is about.
    pub async fn classification(&self, message_seq: i64) -> Result<Option<(Classification, i64)>> {
        #[derive(sqlx::FromRow)]
        struct Row {
            #[sqlx(flatten)]
            classification: Classification,
            attempt: i64,
        }
        let sql = "SELECT * FROM classifications WHERE message_seq = $1 ORDER BY revision DESC LIMIT 1";
        Ok(self.first::<Row>(sql, &[&message_seq]).await?.map(|row| (row.classification, row.attempt)))
    }
}

impl Tx {
    pub async fn insert_classification(&self, message_seq: i64, attempt: i64, new: &Classification) -> Result<()> {
        let sql =
            "INSERT INTO classifications (message_seq, attempt, revision, category, category_confidence, guidance,
            provider, evidence, created_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
        let Classification {
            category,
            category_confidence: confidence,
            guidance,
            provider,
            revision,
            evidence,
            created_at,
        } = new;
        self.execute(
            sql,
            &[&message_seq, &attempt, revision, category, confidence, guidance, provider, evidence, created_at],
        )
        .await
        .map(drop)
    }
}
