"""How a call becomes HTTP, and when it is tried again. Both clients use it."""

import http.client
import json
import logging
import random
import ssl
from typing import Any
from urllib.parse import urlsplit

from .calls import Answer, Call
from .errors import WeirError

log = logging.getLogger("weir_agent")

ATTEMPTS = 8
TIMEOUT_SECONDS = 30
LONGEST_BACKOFF_SECONDS = 30
# A poll that finds no place is soon given one, but only if it keeps asking.
LONGEST_POLL_BACKOFF_SECONDS = 1.5


class Server:
    """A Weir, and the key to call it with."""

    def __init__(self, url: str, key: str) -> None:
        self.url = urlsplit(url.strip())
        if self.url.scheme not in ("http", "https") or not self.url.netloc:
            raise ValueError(f"{url!r} is not a URL such as http://127.0.0.1:8080")
        self.tls = ssl.create_default_context() if self.url.scheme == "https" else None
        self._key = key.strip()

    def write(self, call: Call[Any], connection: http.client.HTTPConnection) -> None:
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json", "Connection": "close"}
        path = f"{self.url.path.rstrip('/')}/api/agent/{call.route}"
        # A lone surrogate, as in a file's name in a traceback, becomes JSON's own escape for it.
        body = (
            None if call.body is None else json.dumps(call.body, ensure_ascii=False).encode(errors="backslashreplace")
        )
        connection.request("GET" if body is None else "POST", path, body, headers | call.headers)

    def pause_after(self, error: WeirError, call: Call[Any], attempt: int) -> float:
        """The seconds to wait before the next attempt. Raises `error` if there is to be none."""
        if not error.may_pass or attempt == ATTEMPTS:
            raise error
        has_no_place = error.status == 429 and call.route.startswith("receive")
        if attempt == 1 and not has_no_place:
            log.warning("Trying %s again: %s", self.url.geturl(), error)
        longest = LONGEST_POLL_BACKOFF_SECONDS if has_no_place else LONGEST_BACKOFF_SECONDS
        return error.retry_after + min(0.125 * 2.0**attempt, longest) * random.uniform(0.5, 1)


def read(call: Call[Answer], response: http.client.HTTPResponse) -> Answer:
    text = response.read().decode(errors="replace")
    if response.status < 300:
        return call.read(json.loads(text) if text else None)
    problem = json.loads(text) if response.getheader("Content-Type") == "application/problem+json" else {}
    retry_after = response.getheader("Retry-After", "")
    detail = f"Weir answered {response.status}: {problem.get('detail', text[:300])}"
    raise WeirError(
        detail, response.status, problem.get("code", ""), int(retry_after) if retry_after.isdecimal() else 0
    )


def unreachable(error: Exception) -> WeirError:
    return WeirError(f"Weir could not be reached: {error!r}")
