"""What an agent sends and receives."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypedDict

from .errors import Retry


@dataclass(frozen=True)
class Message:
    """One delivery of an event. `event_id` is the same for every attempt, and for a replay."""

    event_id: str
    message_id: str
    event_type: str
    session_id: str
    payload: str
    attempt: int
    traceparent: str | None
    cloud_event: dict[str, Any] | None = field(default=None, compare=False)
    version: int = 1
    replay: bool = False
    correlation_id: str = ""
    originating_message_id: str = ""

    def json(self) -> Any:
        return json.loads(self.payload)


@dataclass(frozen=True)
class Published:
    """Weir's answer to a publish. The event is on disk."""

    event_id: str
    session_id: str
    subscribers: int


@dataclass(frozen=True)
class Event:
    """An event to publish. `deliver_at` stands in place of `delay_seconds`, and is local time if it has no zone."""

    event_type: str
    payload: Any
    session_id: str | None = None
    idempotency_key: str | None = None
    traceparent: str | None = None
    delay_seconds: float | None = None
    deliver_at: datetime | None = None
    correlation_id: str | None = None
    originating_message_id: str | None = None


class EventOptions(TypedDict, total=False):
    """The optional fields of an `Event`, as `publish` takes them."""

    session_id: str | None
    idempotency_key: str | None
    traceparent: str | None
    delay_seconds: float | None
    deliver_at: datetime | None
    correlation_id: str | None
    originating_message_id: str | None


@dataclass(frozen=True)
class Failure:
    """Why a message failed. Those with the same `fingerprint` form one group, whatever their texts say.

    `retryable=False` skips the retries that are left, and `delay_seconds` sets the wait before the next one.
    """

    error_type: str
    error_text: str
    fingerprint: str | None = None
    retryable: bool = True
    delay_seconds: float | None = None


# How a message ends. None completes it, and so do events, which are published in the same commit.
Outcome = None | Sequence[Event] | Failure | Retry
