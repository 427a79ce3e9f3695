"""The agent API, with retries."""

import contextlib
import http.client
import json
import logging
import random
import socket
import threading
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

log = logging.getLogger("weir_agent")

ATTEMPTS = 8
TIMEOUT_SECONDS = 30
LONGEST_BACKOFF_SECONDS = 30
# A poll that finds no place is soon given one, but only if it keeps asking.
LONGEST_POLL_BACKOFF_SECONDS = 1.5
# Weir keeps far less, and refuses a body of 4 MiB.
MAX_ERROR_TEXT = 256 * 1024
# For all of a batch together. JSON may take twelve bytes for one character.
MAX_BATCH_ERROR_TEXT = 300 * 1024


class WeirError(Exception):
    """A call that did not succeed, even after any retries. `status` is None if Weir was not reached."""

    def __init__(self, detail: str, status: int | None = None, code: str = "", retry_after: int = 0) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.retry_after = retry_after

    @property
    def may_pass(self) -> bool:
        return self.status is None or self.status in (408, 429) or self.status >= 500


@dataclass(frozen=True)
class Message:
    """One delivery of an event. `event_id` is the same for every attempt."""

    event_id: str
    message_id: str
    event_type: str
    session_id: str
    payload: str
    attempt: int
    traceparent: str | None
    cloud_event: dict[str, Any] | None = field(default=None, compare=False)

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
    """One event of a batch. The fields are those of `Client.publish`."""

    event_type: str
    payload: Any
    session_id: str | None = None
    idempotency_key: str | None = None
    traceparent: str | None = None


@dataclass(frozen=True)
class Failure:
    """Why a message failed. Those with the same `fingerprint` form one group, whatever their texts say."""

    error_type: str
    error_text: str
    fingerprint: str | None = None


class Client:
    """Safe to share between threads."""

    def __init__(self, url: str, key: str) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.netloc:
            raise ValueError(f"{url!r} is not a URL such as http://127.0.0.1:8080")
        self._key = key.strip()
        self._aborted = threading.Event()
        self._sockets: set[socket.socket] = set()

    def define(self, event_type: str, schema: dict[str, Any], *, session_key_path: str | None = None) -> None:
        """Defines an event type. Doing so again with the same schema is harmless."""
        self._call(
            "event-types",
            {"eventTypeId": event_type, "jsonSchema": json.dumps(schema), "sessionKeyPath": session_key_path},
        )

    def subscribe(self, event_type: str) -> None:
        self._call("subscribe", {"eventTypeId": event_type})

    def publish(
        self,
        event_type: str,
        payload: Any,
        *,
        session_id: str | None = None,
        idempotency_key: str | None = None,
        traceparent: str | None = None,
    ) -> Published:
        """Publishes `payload` as JSON, once, however often the call has to be retried."""
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        if traceparent:
            headers["traceparent"] = traceparent
        body = {"eventTypeId": event_type, "payload": _as_json(payload), "sessionId": session_id}
        return _published(self._call("publish", body, headers))

    def publish_batch(self, events: Iterable[Event]) -> list[Published]:
        """Publishes up to 1,000 events, of 4 MiB in all: in order, once, and all or none."""
        listed = [
            {
                "eventTypeId": event.event_type,
                "payload": _as_json(event.payload),
                "sessionId": event.session_id,
                "idempotencyKey": event.idempotency_key or str(uuid.uuid4()),
                "traceparent": event.traceparent,
            }
            for event in events
        ]
        return [_published(answer) for answer in self._call("publish-batch", {"events": listed})["events"]]

    def receive(self, *, lease_seconds: int = 60) -> Message | None:
        """Waits up to 20 seconds for a message."""
        answer = self._call(f"receive?waitSeconds=20&leaseSeconds={lease_seconds}")
        return None if answer is None else _message(answer)

    def receive_batch(self, max_messages: int, *, lease_seconds: int = 60) -> list[Message]:
        """Waits up to 20 seconds for a message, and takes up to 100 that are ready, each from a different session."""
        answer = self._call(f"receive-batch?waitSeconds=20&leaseSeconds={lease_seconds}&maxMessages={max_messages}")
        return [] if answer is None else [_message(delivery) for delivery in answer["messages"]]

    def renew(self, message: Message, *, lease_seconds: int = 60) -> None:
        self._call("renew", {"coordinates": _coordinates(message), "leaseSeconds": lease_seconds})

    def complete(self, message: Message) -> None:
        self._call("settle", _settlement(message, None, MAX_ERROR_TEXT))

    def fail(self, message: Message, error_type: str, error_text: str, *, fingerprint: str | None = None) -> None:
        self._call("settle", _settlement(message, Failure(error_type, error_text, fingerprint), MAX_ERROR_TEXT))

    def settle_batch(self, outcomes: Iterable[tuple[Message, Failure | None]]) -> list[WeirError | None]:
        """Completes each message, or fails it if it has a `Failure`. Returns, for each, why it was not settled."""
        listed = list(outcomes)
        failures = sum(failure is not None for _, failure in listed)
        longest_error = min(MAX_ERROR_TEXT, MAX_BATCH_ERROR_TEXT // max(failures, 1))
        settlements = [_settlement(message, failure, longest_error) for message, failure in listed]
        results = self._call("settle-batch", {"settlements": settlements})["results"]
        return [WeirError(result["detail"], 400, result["code"]) if result else None for result in results]

    def abort(self) -> None:
        """Ends the calls in flight, and refuses new ones. A poll that hangs up claims nothing."""
        self._aborted.set()
        for open_socket in self._sockets.copy():
            with contextlib.suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)

    def _call(self, route: str, body: dict[str, Any] | None = None, headers: dict[str, str] | None = None) -> Any:
        attempt = 0
        while True:
            attempt += 1
            try:
                return self._call_once(route, body, headers or {})
            except WeirError as error:
                has_no_place = error.status == 429 and route.startswith("receive")
                longest = LONGEST_POLL_BACKOFF_SECONDS if has_no_place else LONGEST_BACKOFF_SECONDS
                backoff = min(0.125 * 2**attempt, longest) * random.uniform(0.5, 1)
                if not error.may_pass or attempt == ATTEMPTS or self._aborted.is_set():
                    raise
                if attempt == 1 and not has_no_place:
                    log.warning("Trying %s again: %s", self._url.geturl(), error)
                if self._aborted.wait(error.retry_after + backoff):
                    raise

    def _call_once(self, route: str, body: dict[str, Any] | None, headers: dict[str, str]) -> Any:
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        headers = {**headers, "Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        path = f"{self._url.path.rstrip('/')}/api/agent/{route}"
        try:
            with (
                contextlib.closing(kind(self._url.netloc, timeout=TIMEOUT_SECONDS)) as connection,
                contextlib.ExitStack() as cleanup,
            ):
                connection.connect()
                self._sockets.add(connection.sock)
                cleanup.callback(self._sockets.discard, connection.sock)
                if self._aborted.is_set():
                    raise WeirError("The client was aborted.")
                connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, headers)
                response = connection.getresponse()
                text = response.read().decode(errors="replace")
        except (OSError, http.client.HTTPException) as error:
            raise WeirError(f"Weir could not be reached: {error!r}") from error
        if response.status < 300:
            return json.loads(text) if text else None
        problem = json.loads(text) if response.getheader("Content-Type") == "application/problem+json" else {}
        retry_after = response.getheader("Retry-After", "")
        detail = f"Weir answered {response.status}: {problem.get('detail', text[:300])}"
        raise WeirError(
            detail, response.status, problem.get("code", ""), int(retry_after) if retry_after.isdecimal() else 0
        )


def _coordinates(message: Message) -> dict[str, str]:
    return {"eventId": message.event_id, "messageId": message.message_id}


def _as_json(payload: Any) -> str:
    return json.dumps(payload, ensure_ascii=False, allow_nan=False)


def _published(answer: dict[str, Any]) -> Published:
    return Published(answer["eventId"], answer["sessionId"], answer["subscribers"])


def _message(delivery: dict[str, Any]) -> Message:
    coordinates = delivery["coordinates"]
    return Message(
        event_id=coordinates["eventId"],
        message_id=coordinates["messageId"],
        event_type=coordinates["eventTypeId"],
        session_id=coordinates["sessionId"],
        payload=delivery["payload"],
        attempt=delivery["attempt"],
        traceparent=delivery.get("traceparent"),
        cloud_event=delivery.get("cloudEvent"),
    )


def _settlement(message: Message, failure: Failure | None, longest_error: int) -> dict[str, Any]:
    if failure is None:
        return {"coordinates": _coordinates(message), "outcome": "complete"}
    # A traceback ends with its cause, and may hold lone surrogates from file names.
    text = failure.error_text[-longest_error:].encode(errors="replace").decode()
    return {
        "coordinates": _coordinates(message),
        "outcome": "fail",
        "errorType": failure.error_type,
        "errorText": text,
        "fingerprint": failure.fingerprint,
    }
