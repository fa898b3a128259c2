"""A request is a command from a person or a program. It is applied inside a pass, and answered after the commit."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from reconciler.plan.world import World

T = TypeVar("T")


class Request(ABC, Generic[T]):
    @abstractmethod
    def apply(self, world: World) -> T:
        """Make the changes and give the answer, or raise Refused."""
