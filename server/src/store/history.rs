use weir_model::{HistoryEntry, HistoryKind, Message};

use super::dialect::json;
use super::{Db, NewAudit, Tx};
use crate::error::Result;

const ENTRIES_SHOWN: i64 = 200;
/// Each may be 1 MiB, so only the original and the latest few are read.
const REPLACED_PAYLOADS_SHOWN: i64 = 3;

#[derive(Default)]
pub struct NewHistory<'a> {
    pub actor: &'a str,
    pub comment: Option<&'a str>,
    pub error_type: Option<&'a str>,
    pub error_text: Option<&'a str>,
}

impl Db {
    /// The latest entries, oldest first.
    pub async fn history(&self, seq: i64, with_payloads: bool) -> Result<Vec<HistoryEntry>> {
        let edits = "SELECT seq FROM history WHERE message_seq = $1 AND kind = 'edited'";
        let sql = format!(
            "SELECT kind, at, message_id, attempt, actor, comment, error_type, error_text,
                CASE WHEN $2 AND (seq IN ({edits} ORDER BY seq DESC LIMIT {REPLACED_PAYLOADS_SHOWN})
                    OR seq IN ({edits} ORDER BY seq LIMIT 1)) THEN previous_content END AS previous_content
             FROM history WHERE message_seq = $1 ORDER BY seq DESC LIMIT {ENTRIES_SHOWN}"
        );
        let mut entries = self.all(&sql, &[&seq, &with_payloads]).await?;
        entries.reverse();
        Ok(entries)
    }

    pub async fn attempt_failed(&self, message_id: &str) -> Result<bool> {
        let sql = "SELECT count(*) FROM history WHERE message_id = $1 AND kind = 'failed'";
        Ok(self.count(sql, &[&message_id]).await? > 0)
    }
}

impl Tx {
    /// Writes an operator's action into the history and the audit of each of these messages, as they stand now.
    pub async fn record_action(
        &self,
        seqs: &[i64],
        kind: HistoryKind,
        audit: &NewAudit,
        previous_content: Option<&str>,
    ) -> Result<()> {
        let (list, at, these) =
            (json(seqs.chunks(1))?, self.now(), format!("FROM messages WHERE seq {}", self.among_listed()));
        let NewAudit { action, actor, client, via_mcp, address, comment, .. } = audit;
        let history = format!(
            "INSERT INTO history (message_seq, message_id, attempt, at, kind, actor, comment, previous_content)
             SELECT seq, message_id, attempt, $2, $3, $4, $5, $6 {these}"
        );
        self.execute(&history, &[&list, &at, &kind, &audit.signature(), comment, &previous_content]).await?;
        let audits = format!(
            "INSERT INTO audits (event_id, message_id, endpoint_id, at, action, actor, client, via_mcp, address, comment)
             SELECT event_id, message_id, endpoint_id, $2, $3, $4, $5, $6, $7, $8 {these}"
        );
        self.execute(&audits, &[&list, &at, action, actor, client, via_mcp, address, comment]).await?;
        self.effects().changes.visible = true;
        Ok(())
    }

    /// Records how an attempt at `message` ended, under the id that it has now, which keeps that id findable.
    pub async fn add_history(&self, message: &Message, kind: HistoryKind, entry: NewHistory<'_>) -> Result<()> {
        let sql =
            "INSERT INTO history (message_seq, message_id, attempt, kind, at, actor, comment, error_type, error_text)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
        let Message { seq, message_id, attempt, .. } = message;
        let NewHistory { actor, comment, error_type, error_text } = &entry;
        let at = self.now();
        self.execute(sql, &[seq, message_id, attempt, &kind, &at, actor, comment, error_type, error_text]).await?;
        self.effects().changes.visible = true;
        Ok(())
    }
}
