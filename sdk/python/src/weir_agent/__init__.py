"""Write a Weir agent: register a handler and run."""

from .agent import Agent
from .client import Client, Event, Failure, Message, Published, WeirError

__all__ = ["Agent", "Client", "Event", "Failure", "Message", "Published", "WeirError"]
