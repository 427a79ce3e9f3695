use weir_model::{Proposal, ProposalState, Timestamp, Within};

use super::dialect::json;
use super::record::record;
use super::value::Binder;
use super::{Db, Tx};
use crate::error::Result;

record!(Proposal {
    id,
    state,
    action,
    endpoint_id,
    failure_group_id: "group_id",
    message_ids,
    total,
    reasoning,
    rate_per_second,
    trial_size,
    max_in_flight,
    proposed_by,
    created_at,
    decided_by,
    job_id,
});

impl Db {
    pub async fn proposal(&self, id: &str) -> Result<Option<Proposal>> {
        self.first("SELECT * FROM proposals WHERE id = $1", &[&id]).await
    }

    /// Newest first. One whose group has been resolved since has nothing left to do.
    pub async fn open_proposals(&self, within: &Within, since: Timestamp) -> Result<Vec<Proposal>> {
        let mut binder = Binder(vec![&since]);
        let sql = format!(
            "SELECT * FROM proposals p WHERE state = 'open' AND created_at > $1{} AND NOT EXISTS (SELECT 1 FROM failure_groups g
                WHERE g.id = p.group_id AND (g.resolved_at IS NOT NULL OR g.returned_at > p.created_at))
                ORDER BY created_at DESC, id DESC LIMIT 200",
            binder.and_within("endpoint_id", within)
        );
        self.all(&sql, &binder.0).await
    }

    /// The latest.
    pub async fn proposals_of_group(&self, group_id: &str, limit: i64) -> Result<Vec<Proposal>> {
        let sql = format!(
            "SELECT * FROM proposals WHERE group_id = $1 AND state <> 'replaced' ORDER BY created_at DESC LIMIT {limit}"
        );
        self.all(&sql, &[&group_id]).await
    }
}

impl Tx {
    /// It takes the place of its proposer's open ones for the same messages.
    pub async fn insert_proposal(&self, new: &Proposal) -> Result<()> {
        let Proposal {
            id,
            state,
            action,
            endpoint_id,
            failure_group_id,
            total,
            reasoning,
            proposed_by,
            created_at,
            ..
        } = new;
        let messages = json(&new.message_ids)?;
        let replace = "UPDATE proposals SET state = 'replaced'
            WHERE state = 'open' AND proposed_by = $1 AND group_id IS NOT DISTINCT FROM $2 AND message_ids = $3";
        self.execute(replace, &[proposed_by, failure_group_id, &messages]).await?;
        let sql = "INSERT INTO proposals (id, state, action, endpoint_id, group_id, message_ids, total, reasoning, rate_per_second,
            trial_size, max_in_flight, proposed_by, created_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)";
        let Proposal { rate_per_second, trial_size, max_in_flight, .. } = new;
        self.execute(
            sql,
            &[
                id,
                state,
                action,
                endpoint_id,
                failure_group_id,
                &messages,
                total,
                reasoning,
                rate_per_second,
                trial_size,
                max_in_flight,
                proposed_by,
                created_at,
            ],
        )
        .await
        .map(drop)
    }

    /// False unless it was open.
    pub async fn decide_proposal(
        &self,
        id: &str,
        state: ProposalState,
        by: &str,
        job_id: Option<&str>,
    ) -> Result<bool> {
        let sql = "UPDATE proposals SET state = $2, decided_by = $3, job_id = $4 WHERE id = $1 AND state = 'open'";
        Ok(self.execute(sql, &[&id, &state, &by, &job_id]).await? > 0)
    }
}
