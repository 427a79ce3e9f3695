"""The agent API, with retries."""

import contextlib
import http.client
import socket
import threading
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from . import calls, exchange
from .calls import Answer, Call
from .errors import WeirError
from .messages import Event, EventOptions, Failure, Message, Outcome, Published

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Client:
    """Safe to share between threads."""

    def __init__(self, url: str, key: str) -> None:
        self._server = exchange.Server(url, key)
        self._aborted = threading.Event()
        self._sockets: set[socket.socket] = set()

    def define(
        self,
        event_type: str,
        schema: dict[str, Any],
        *,
        session_key_path: str | None = None,
        version: int | None = None,
    ) -> None:
        """Defines an event type, or with a higher `version` a new one of it. A repeat is harmless."""
        self._send(calls.define(event_type, schema, session_key_path, version))

    def subscribe(self, event_type: str) -> None:
        """Subscribes to a type, or to a prefix such as `github.*`."""
        self._send(calls.subscribe(event_type))

    def publish(self, event_type: str, payload: Any, **options: "Unpack[EventOptions]") -> Published:
        """Publishes `payload` as JSON, once, however often the call has to be retried."""
        return self._send(calls.publish(Event(event_type, payload, **options)))

    def publish_batch(self, events: Iterable[Event]) -> list[Published]:
        """Publishes up to 1,000 events, of 4 MiB in all: in order, once, and all or none."""
        return self._send(calls.publish_batch(events))

    def receive(self, *, event_types: Iterable[str] = (), lease_seconds: int | None = 60) -> Message | None:
        """Waits up to 20 seconds for a message, of any type unless some are named. No lease means the endpoint's."""
        return self._send(calls.receive(event_types, lease_seconds))

    def receive_batch(
        self, max_messages: int, *, event_types: Iterable[str] = (), lease_seconds: int | None = 60
    ) -> list[Message]:
        """As `receive`, but takes up to 100 that are ready, each from a different session."""
        return self._send(calls.receive_batch(max_messages, event_types, lease_seconds))

    def renew(self, message: Message, *, lease_seconds: int | None = 60) -> None:
        self._send(calls.renew(message, lease_seconds))

    def complete(self, message: Message, *, publish: Iterable[Event] = ()) -> None:
        """Completes a message, and in the same commit publishes the events that follow from it."""
        self.settle(message, list(publish))

    def fail(
        self,
        message: Message,
        error_type: str,
        error_text: str,
        *,
        fingerprint: str | None = None,
        retryable: bool = True,
        delay_seconds: float | None = None,
    ) -> None:
        self.settle(message, Failure(error_type, error_text, fingerprint, retryable, delay_seconds))

    def settle(self, message: Message, outcome: Outcome) -> None:
        self._send(calls.settle(message, outcome))

    def settle_batch(self, outcomes: Iterable[tuple[Message, Outcome]]) -> list[WeirError | None]:
        """Settles up to 1,000 messages. Returns, for each, why it was not settled."""
        return self._send(calls.settle_batch(outcomes))

    def abort(self) -> None:
        """Ends the calls in flight, and refuses new ones. A poll that hangs up claims nothing."""
        self._aborted.set()
        for open_socket in self._sockets.copy():
            with contextlib.suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)

    def _send(self, call: Call[Answer]) -> Answer:
        attempt = 0
        while True:
            attempt += 1
            try:
                return self._send_once(call)
            except WeirError as error:
                if self._aborted.is_set() or self._aborted.wait(self._server.pause_after(error, call, attempt)):
                    raise

    def _send_once(self, call: Call[Answer]) -> Answer:
        tls = self._server.tls
        kind = partial(http.client.HTTPSConnection, context=tls) if tls else http.client.HTTPConnection
        try:
            with (
                contextlib.closing(kind(self._server.url.netloc, timeout=exchange.TIMEOUT_SECONDS)) as connection,
                contextlib.ExitStack() as cleanup,
            ):
                connection.connect()
                self._sockets.add(connection.sock)
                cleanup.callback(self._sockets.discard, connection.sock)
                if self._aborted.is_set():
                    raise WeirError("The client was aborted.")
                self._server.write(call, connection)
                return exchange.read(call, connection.getresponse())
        except (OSError, http.client.HTTPException) as error:
            raise exchange.unreachable(error) from error
