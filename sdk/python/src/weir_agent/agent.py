"""The loop that takes messages and gives each to its handler."""

import asyncio
import inspect
import logging
import signal
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import TypeVar

from .client import Client, Message, WeirError

# The console's "Send a test event" sends this type.
TEST_TYPE = "weir.test"
MAX_BATCH = 100

Handler = TypeVar("Handler", bound=Callable[[Message], object])
Result = TypeVar("Result")

log = logging.getLogger("weir_agent")


class Agent:
    """Handles up to `concurrency` messages at once, each in a thread and from a different session.

    It holds one poll, for as many messages as it has room for.
    If this process dies, its messages go to another after `lease_seconds`.
    """

    def __init__(self, url: str, key: str, *, concurrency: int = 1, lease_seconds: int = 60) -> None:
        self.client = Client(url, key)
        # Apart from `client`, so that stopping ends the polls and no handler's own calls.
        self._poller = Client(url, key)
        self._concurrency = concurrency
        self._lease_seconds = lease_seconds
        self._handlers: dict[str, Callable[[Message], object]] = {}
        self._stopping = threading.Event()

    def on(self, event_type: str) -> Callable[[Handler], Handler]:
        """Registers a handler, plain or async. The agent subscribes to its type when it starts."""

        def register(handler: Handler) -> Handler:
            self._handlers[event_type] = handler
            return handler

        return register

    def run(self) -> None:
        """Runs until SIGTERM, SIGINT or `stop()`. It outlasts outages, and raises only what waiting cannot cure."""
        stop_signals = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, lambda *_: self.stop()) for number in stop_signals}
        try:
            for event_type in self._handlers:
                self._retry_through_outages(partial(self._poller.subscribe, event_type))
            # On another thread, since a signal's handler must not interrupt one that holds our locks.
            with ThreadPoolExecutor(1) as polling:
                polling.submit(self._keep_polling).result()
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def stop(self) -> None:
        """Stops polling. `run()` returns when the messages in hand are settled."""
        self._stopping.set()
        self._poller.abort()

    def _retry_through_outages(self, call: Callable[[], Result]) -> Result | None:
        while not self._stopping.is_set():
            try:
                return call()
            except WeirError as error:
                if not error.may_pass:
                    raise
                if not self._stopping.is_set():
                    log.warning("Still trying: %s", error)
        return None

    def _keep_polling(self) -> None:
        working: set[Future[None]] = set()
        with ThreadPoolExecutor(self._concurrency) as pool:
            while not self._stopping.is_set():
                is_full = len(working) >= self._concurrency
                done, working = wait(working, timeout=None if is_full else 0, return_when=FIRST_COMPLETED)
                for work in done:
                    work.result()
                room = min(self._concurrency - len(working), MAX_BATCH)
                receive = partial(self._poller.receive_batch, room, lease_seconds=self._lease_seconds)
                working |= {pool.submit(self._work, message) for message in self._retry_through_outages(receive) or []}
        for work in working:
            work.result()

    def _work(self, message: Message) -> None:
        settled = threading.Event()
        threading.Thread(target=self._keep_renewing, args=(message, settled), daemon=True).start()
        try:
            self._handle(message)
        except WeirError as error:
            log.warning("Could not settle %s, so it will be delivered again: %s", message.event_id, error)
        except BaseException:
            # Such as a handler's sys.exit(), which `run()` raises in turn.
            self.stop()
            raise
        finally:
            settled.set()

    def _handle(self, message: Message) -> None:
        handler = self._handlers.get(message.event_type)
        if handler is None and message.event_type != TEST_TYPE:
            self.client.fail(message, "NoHandler", f"This agent has no handler for {message.event_type!r}.")
            return
        try:
            if handler and inspect.iscoroutine(outcome := handler(message)):
                asyncio.run(outcome)
        except Exception as error:  # noqa: BLE001 - whatever a handler raises belongs to its message.
            named = getattr(error, "fingerprint", None)
            fingerprint = named if isinstance(named, str) else None
            self.client.fail(message, type(error).__name__, traceback.format_exc(), fingerprint=fingerprint)
        else:
            self.client.complete(message)

    def _keep_renewing(self, message: Message, settled: threading.Event) -> None:
        while not settled.wait(self._lease_seconds / 3):
            try:
                self.client.renew(message, lease_seconds=self._lease_seconds)
            except WeirError as error:
                if not settled.is_set():
                    log.warning("Could not renew the lease on %s: %s", message.event_id, error)
                if not error.may_pass:
                    return
