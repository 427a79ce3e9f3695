//! Publishing: events, and their first messages.

use sqlx::FromRow;
use weir_model::Status;

use super::{Db, Tx};
use crate::error::{Error, Result};

pub struct NewEvent {
    pub id: String,
    pub event_type_id: String,
    pub session_id: String,
    pub publisher: String,
    pub idempotency_key: Option<String>,
    pub traceparent: Option<String>,
    pub payload: String,
    pub words: String,
}

#[derive(Clone, Debug, FromRow, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Published {
    #[sqlx(rename = "id")]
    pub event_id: String,
    pub session_id: String,
    /// How many endpoints got a message. With none, the event waits for the first to subscribe.
    pub subscribers: i64,
}

impl Db {
    pub async fn published(&self, publisher: &str, idempotency_key: Option<&str>) -> Result<Option<Published>> {
        let sql = "SELECT id, session_id, subscribers FROM events WHERE publisher = $1 AND idempotency_key = $2";
        self.first(sql, &[&publisher, &idempotency_key]).await
    }
}

impl Tx {
    /// Returns the event type's subscribers, or `None` if the idempotency key has been used.
    pub async fn insert_event(&self, event: &NewEvent) -> Result<Option<Vec<String>>> {
        let sql = "INSERT INTO events (id, session_id, publisher, idempotency_key, traceparent, payload, subscribers)
            VALUES ($1, $2, $3, $4, $5, $6, (SELECT count(*) FROM subscriptions WHERE event_type_id = $7))
            ON CONFLICT (publisher, idempotency_key) WHERE idempotency_key IS NOT NULL DO NOTHING
            RETURNING coalesce((SELECT string_agg(endpoint_id, ' ') FROM subscriptions WHERE event_type_id = $7), '')";
        let NewEvent { id, event_type_id, session_id, publisher, idempotency_key, traceparent, payload, .. } = event;
        let subscribers: Option<String> = self
            .scalar(sql, &[id, session_id, publisher, idempotency_key, traceparent, payload, event_type_id])
            .await?;
        Ok(subscribers.map(|list| list.split_whitespace().map(str::to_owned).collect()))
    }

    /// Adds a message at the tail of its session. Without an endpoint it is unrouted.
    pub async fn enqueue(&self, event: &NewEvent, endpoint: Option<&str>, message_id: &str) -> Result<()> {
        let NewEvent { id, event_type_id, session_id, .. } = event;
        let insert =
            "INSERT INTO messages (event_id, message_id, endpoint_id, event_type_id, session_id, status, behind,
            place, enqueued_at, updated_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $9)";
        let (mut status, behind) =
            if endpoint.is_some() { (Status::Pending, Some(0)) } else { (Status::Unrouted, None) };
        let (endpoint, now) = (endpoint.unwrap_or_default(), self.now());

        // One statement either makes it its session's leader, or counts it on the leader that there is.
        let lead = format!(
            "{insert} ON CONFLICT (endpoint_id, session_id) WHERE behind IS NOT NULL DO UPDATE SET behind = messages.behind + 1
             RETURNING seq, behind, group_id, (SELECT coalesce(max(d.place), 0) FROM messages d {}
                WHERE d.endpoint_id = $3 AND d.session_id = $5 AND d.status = 'deferred')",
            self.using("messages_deferred")
        );
        let leader: Option<(i64, Option<i64>, Option<String>, i64)> = self
            .first(&lead, &[id, &message_id, &endpoint, event_type_id, session_id, &status, &behind, &0, &now])
            .await?;
        let (mut seq, behind_leader, group, last_place) =
            leader.ok_or_else(|| Error::internal("an insert gave no row"))?;
        if behind_leader > Some(0) {
            status = Status::Deferred;
            let (behind, place) = (None::<i64>, last_place + 1);
            let follow = format!("{insert} RETURNING seq");
            seq = self
                .count(
                    &follow,
                    &[id, &message_id, &endpoint, event_type_id, session_id, &status, &behind, &place, &now],
                )
                .await?;
        }
        self.index_words(seq, &event.words);
        let mut effects = self.effects();
        effects.count(endpoint, event_type_id, status, 1);
        if let Some(group) = group {
            effects.group(&group).waiting += 1;
        }
        if status == Status::Pending {
            effects.ready(endpoint, event_type_id, 1);
        }
        Ok(())
    }

    /// Gives a type's unrouted events to its first subscriber, each at the tail of its session.
    pub async fn route_unrouted(&self, endpoint: &str, event_type: &str) -> Result<()> {
        let unrouted = format!(
            "messages u {} WHERE u.endpoint_id = '' AND u.event_type_id = $2 AND u.status = 'unrouted'",
            self.using("messages_by_total")
        );
        let lead = format!(
            "UPDATE messages SET endpoint_id = $1, status = 'pending', behind = 0 WHERE seq IN (
                SELECT min(u.seq) FROM {unrouted} AND NOT EXISTS (SELECT 1 FROM messages l
                    WHERE l.endpoint_id = $1 AND l.session_id = u.session_id AND l.behind IS NOT NULL)
                GROUP BY u.session_id)"
        );
        let count_the_rest = format!(
            "UPDATE messages SET behind = behind + rest.added
             FROM (SELECT u.session_id AS session, count(*) AS added FROM {unrouted} GROUP BY u.session_id) AS rest
             WHERE endpoint_id = $1 AND session_id = rest.session AND behind IS NOT NULL"
        );
        let defer_the_rest = format!(
            "UPDATE messages SET endpoint_id = $1, status = 'deferred', place = rest.new_place
             FROM (SELECT u.seq AS own_seq, row_number() OVER (PARTITION BY u.session_id ORDER BY u.seq)
                    + (SELECT coalesce(max(d.place), 0) FROM messages d
                       WHERE d.endpoint_id = $1 AND d.session_id = u.session_id AND d.status = 'deferred') AS new_place
                   FROM {unrouted}) AS rest
             WHERE seq = rest.own_seq"
        );
        let count_by_group = format!(
            "SELECT l.group_id, count(*) FROM messages l, {unrouted} AND l.endpoint_id = $1
                AND l.session_id = u.session_id AND l.behind IS NOT NULL AND l.group_id IS NOT NULL GROUP BY l.group_id"
        );
        let behind_failures: Vec<(String, i64)> = self.all(&count_by_group, &[&endpoint, &event_type]).await?;
        let pending = self.execute(&lead, &[&endpoint, &event_type]).await?;
        self.execute(&count_the_rest, &[&endpoint, &event_type]).await?;
        let deferred = self.execute(&defer_the_rest, &[&endpoint, &event_type]).await?;

        let mut effects = self.effects();
        for (group, added) in behind_failures {
            effects.group(&group).waiting += added;
        }
        effects.count("", event_type, Status::Unrouted, -(pending + deferred));
        effects.count(endpoint, event_type, Status::Pending, pending);
        effects.count(endpoint, event_type, Status::Deferred, deferred);
        effects.ready(endpoint, event_type, pending);
        Ok(())
    }
}
