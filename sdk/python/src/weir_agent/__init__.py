"""Write a Weir agent: register a handler and run."""

from .agent import Agent
from .async_agent import AsyncAgent
from .async_client import AsyncClient
from .client import Client
from .errors import Permanent, Retry, WeirError
from .messages import Event, Failure, Message, Outcome, Published

__all__ = [
    "Agent",
    "AsyncAgent",
    "AsyncClient",
    "Client",
    "Event",
    "Failure",
    "Message",
    "Outcome",
    "Permanent",
    "Published",
    "Retry",
    "WeirError",
]
