"""What a call raises, and what a handler may raise."""

from datetime import timedelta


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


class Retry(Exception):
    """Hands the message back for `after` seconds. It spends no attempt, and keeps its place in its session."""

    def __init__(self, after: float | timedelta, reason: str = "") -> None:
        super().__init__(after, reason)
        self.after = after.total_seconds() if isinstance(after, timedelta) else float(after)
        self.reason = reason


class Permanent(Exception):
    """Fails the message, and skips the retries that it has left."""
