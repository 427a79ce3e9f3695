"""Threads for handlers. The standard pool will not do: a hung handler in it keeps the process from exiting."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class DaemonPool:
    """Threads are reused, so a handler may keep a connection in a thread-local."""

    def __init__(self, max_threads: int) -> None:
        self._max_threads = max_threads
        self._started = 0
        self._idle = threading.Semaphore(0)
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def submit(self, function: Callable[[], Any]) -> Future[Any]:
        """`function` must not raise."""
        future: Future[Any] = Future()

        def task() -> None:
            is_wanted = future.set_running_or_notify_cancel()
            result = function() if is_wanted else None
            self._idle.release()
            if is_wanted:
                future.set_result(result)

        self._tasks.put(task)
        if not self._idle.acquire(blocking=False) and self._started < self._max_threads:
            self._started += 1
            threading.Thread(target=self._serve, name="weir-handler", daemon=True).start()
        return future

    def close(self) -> None:
        for _ in range(self._started):
            self._tasks.put(None)

    def _serve(self) -> None:
        while task := self._tasks.get():
            task()
