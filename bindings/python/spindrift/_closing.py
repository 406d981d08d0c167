"""What nodes, endpoints, regions and groups have in common."""

from abc import ABC, abstractmethod
from typing import TypeVar

_Self = TypeVar("_Self", bound="Closing")


class Closing(ABC):
    """Closes at the end of a `with` block. Closing twice does nothing."""

    @abstractmethod
    def close(self) -> None:
        ...

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
