//! Describes the finished stages of a message's life, from which its trace is made. A stage has only ids and times.

use weir_model::{EndpointId, EventId, EventTypeId, GroupId, MessageId, Status, Timestamp};

/// A publish, a wait or an attempt that has ended. Its times come from the message's row, so they are right even if
/// another replica began it.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub event_id: EventId,
    pub event_type_id: EventTypeId,
    pub start: Timestamp,
    pub end: Timestamp,
    pub kind: StageKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StageKind {
    Publish { subscribers: i64 },
    Wait(Attempt),
    Process { attempt: Attempt, ending: AttemptEnding, status: Status, group: Option<GroupId> },
}

/// One delivery of a message to an agent.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub endpoint_id: EndpointId,
    pub message_id: MessageId,
    pub number: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptEnding {
    Completed,
    Failed,
    LeaseExpired,
    Postponed,
    SentBack,
    HandedBack,
    TakenBack,
}
