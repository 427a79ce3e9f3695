//! What the holder of a lease may do: renew it, or end it.

use weir_model::life_cycle::Command;
use weir_model::{MessageRef, Status, Timestamp};

use super::failure::Reading;
use super::{Complaint, GroupFinder, Queue, receive};
use crate::error::{Error, Result};
use crate::rights::Agent;
use crate::store::queue::{Actor, Change, Details, Failure, Rejection, Stored};
use crate::text::{check_range, cut};

const MAX_RESULT: usize = 4 * 1024;
const MAX_BATCH: usize = 1_000;

pub struct Settlement {
    pub at: MessageRef,
    pub ending: Ending,
}

pub enum Ending {
    Complete { result: Option<String> },
    Fail(Complaint),
}

impl Settlement {
    fn checked(self) -> Result<Self> {
        let is_blank = |complaint: &Complaint| {
            complaint.error_type.iter().chain([&complaint.error_text]).all(|text| text.trim().is_empty())
        };
        if matches!(&self.ending, Ending::Fail(complaint) if is_blank(complaint)) {
            let detail = "The outcome \"fail\" needs an errorText or an errorType that says what went wrong.";
            return Err(Error::invalid("missing_value", detail));
        }
        Ok(self)
    }
}

impl Queue {
    pub async fn renew(&self, agent: &Agent, at: &MessageRef, lease_seconds: Option<i64>) -> Result<Timestamp> {
        let command = Command::Renew { lease_seconds: receive::lease_seconds(lease_seconds)? };
        let outcome = self.store.change(vec![change(agent, at, command, Details::None)]).await?.pop();
        let renewed = outcome.ok_or_else(lease_lost)?.map_err(|rejection| refusal(agent, rejection))?;
        renewed.lease_ends_at.ok_or_else(lease_lost)
    }

    pub async fn settle(&self, agent: &Agent, settlement: Settlement) -> Result<()> {
        self.settle_batch(agent, std::iter::once(Ok(settlement))).await?.pop().ok_or_else(lease_lost)?
    }

    /// Each stands or falls on its own, so one that could not be read keeps its place as an error.
    pub async fn settle_batch(
        &self,
        agent: &Agent,
        settlements: impl ExactSizeIterator<Item = Result<Settlement>>,
    ) -> Result<Vec<Result<()>>> {
        check_range("The number of settlements in a batch", settlements.len(), 0..=MAX_BATCH)?;
        let mut changes = Vec::new();
        let mut submitted = Vec::new();
        let mut groups = GroupFinder::new(&self.store);
        for settlement in settlements.map(|settlement| settlement.and_then(Settlement::checked)) {
            if let Ok(settlement) = &settlement {
                changes.push(self.settling_change(agent, settlement, &mut groups).await?);
            }
            submitted.push(settlement);
        }
        let mut outcomes = if changes.is_empty() { Vec::new() } else { self.store.change(changes).await? }.into_iter();

        let mut results = Vec::new();
        for settlement in submitted {
            results.push(match settlement {
                Ok(settlement) => self.result_of(agent, &settlement, outcomes.next()).await?,
                Err(unreadable) => Err(unreadable),
            });
        }
        Ok(results)
    }

    /// What the agent is told of one settlement. The outer error is a failure to find that out.
    async fn result_of(
        &self,
        agent: &Agent,
        settlement: &Settlement,
        outcome: Option<Result<Stored, Rejection>>,
    ) -> Result<Result<()>> {
        match outcome.unwrap_or(Err(Rejection::Stale)) {
            Ok(_) => {
                if matches!(settlement.ending, Ending::Fail(_)) {
                    self.words.note_message();
                }
                Ok(Ok(()))
            }
            Err(Rejection::Stale) => Box::pin(self.result_of_stale(agent, settlement)).await,
            Err(rejection) => Ok(Err(refusal(agent, rejection))),
        }
    }

    async fn settling_change(
        &self,
        agent: &Agent,
        Settlement { at, ending }: &Settlement,
        groups: &mut GroupFinder<'_>,
    ) -> Result<Change> {
        match ending {
            Ending::Complete { result } => {
                let details = result.as_ref().map_or(Details::None, |result| Details::Result(cut(result, MAX_RESULT)));
                Ok(change(agent, at, Command::Complete, details))
            }
            Ending::Fail(complaint) => {
                let Reading { group_id, failure } = Box::pin(groups.place(complaint, &agent.id, &at.event_id)).await?;
                let failure = Failure { announces: self.settings.announces_groups, ..failure };
                // A batch of long errors must not keep the thread to itself.
                tokio::task::yield_now().await;
                let command = Command::Fail {
                    group: group_id,
                    policy: self.store.routing().of(&agent.id).map(|it| it.endpoint.retry_policy).unwrap_or_default(),
                    jitter: fastrand::f64(),
                };
                Ok(change(agent, at, command, Details::Failure(failure)))
            }
        }
    }

    /// It succeeds only as a repeat: if this attempt has been settled in the same way already.
    async fn result_of_stale(&self, agent: &Agent, Settlement { at, ending }: &Settlement) -> Result<Result<()>> {
        let found = self.store.message(&at.event_id, &at.message_id).await?;
        // Another endpoint's message looks the same as one that does not exist.
        let Some(message) = found.filter(|message| message.endpoint_id == agent.id) else {
            return Ok(Err(lease_lost()));
        };
        if let Err(out_of_scope) = agent.check_scope(&message.event_type_id) {
            return Ok(Err(out_of_scope));
        }
        let is_repeat = match ending {
            Ending::Complete { .. } => message.status == Status::Completed && message.message_id == at.message_id,
            Ending::Fail(_) => self.store.attempt_failed(&at.message_id).await?,
        };
        Ok(if is_repeat { Ok(()) } else { Err(lease_lost()) })
    }
}

fn change(agent: &Agent, at: &MessageRef, command: Command, details: Details) -> Change {
    Change {
        event_id: at.event_id.clone(),
        message_id: at.message_id.clone(),
        command,
        by: Actor::Agent { endpoint_id: agent.id.clone(), event_types: agent.event_types.clone() },
        details,
    }
}

fn refusal(agent: &Agent, rejection: Rejection) -> Error {
    match rejection {
        Rejection::OutOfScope { event_type } => agent.check_scope(&event_type).err().unwrap_or_else(lease_lost),
        Rejection::Stale => lease_lost(),
    }
}

fn lease_lost() -> Error {
    Error::invalid(
        "lease_lost",
        "You no longer hold this message's lease, and someone else may have it. Drop it, and receive again.",
    )
}
