"""One message, from its delivery to its settlement."""

import asyncio
from dataclasses import dataclass
from typing import Any

from .async_client import AsyncClient
from .errors import Retry, WeirError
from .exchange import log
from .handlers import Handlers, Raised, failure_of, outcome_of
from .messages import Failure, Message, Outcome

# For a cancelled handler's `finally`, before its message can go to someone else.
CLEAN_UP_SECONDS = 1


@dataclass(frozen=True)
class Attempts:
    client: AsyncClient
    handlers: Handlers
    lease_seconds: int
    handler_timeout: float | None

    async def make(self, message: Message, out_of_time: asyncio.Future[None]) -> BaseException | None:
        """Returns what should end the agent, such as a handler's `sys.exit()`."""
        renewing = asyncio.create_task(self._keep_renewing(message))
        handling = asyncio.create_task(self.handlers.call(message))
        try:
            endings: list[asyncio.Future[Any]] = [handling, renewing, out_of_time]
            done, _ = await asyncio.wait(endings, timeout=self.handler_timeout, return_when=asyncio.FIRST_COMPLETED)
            if handling in done:
                result = handling.result()
                if isinstance(result, Raised) and isinstance(result.error, SystemExit | KeyboardInterrupt):
                    return result.error
                await self._settle(message, outcome_of(result))
                return None
            handling.cancel()
            await asyncio.wait([handling], timeout=CLEAN_UP_SECONDS)
            if out_of_time in done:
                await self._settle(message, Retry(0, "Its agent shut down before it was finished."))
            elif renewing not in done:
                text = f"The handler timed out after {self.handler_timeout:g} s."
                await self._settle(message, Failure("HandlerTimeout", text))
            return None
        finally:
            handling.cancel()
            renewing.cancel()

    async def _settle(self, message: Message, outcome: Outcome) -> None:
        try:
            await self._settle_or_fail(message, outcome)
        except WeirError as error:
            log.warning("Could not settle %s, so it will be delivered again: %s", message.event_id, error)

    async def _settle_or_fail(self, message: Message, outcome: Outcome) -> None:
        """An outcome that cannot be sent or is refused, such as an event that fits no schema, is the handler's fault."""
        try:
            await self.client.settle(message, outcome)
        except Exception as error:
            if isinstance(error, WeirError) and (error.may_pass or error.code == "lease_lost"):
                raise
            await self.client.settle(message, failure_of(error))

    async def _keep_renewing(self, message: Message) -> None:
        """Returns when the lease is lost."""
        while True:
            await asyncio.sleep(self.lease_seconds / 3)
            try:
                await self.client.renew(message, lease_seconds=self.lease_seconds)
            except WeirError as error:
                log.warning("Could not renew the lease on %s: %s", message.event_id, error)
                if not error.may_pass:
                    return
