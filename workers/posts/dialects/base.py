"""What a dialect is, and what all of them need."""

from collections.abc import Iterable
from typing import Any, Protocol

Json = dict[str, Any]


class Dialect(Protocol):
    """A module with these names. Neither function may change the event."""

    NAME: str

    def recognises(self, event: Json) -> bool:
        """Never true of one of our own posts that merely has a field of the same name."""

    def posts(self, event: Json) -> Iterable[Json]:
        """In our own format, unvalidated. A malformed event raises whatever its lookups raise."""


def at(value: Any, *keys: str | int) -> Any:
    """What lies under these keys, or None. For the parts of an event that may be absent or malformed."""
    try:
        for key in keys:
            if value is None:
                break
            value = value[key]
    except LookupError, TypeError:
        return None
    return value


def objects(value: Any) -> list[Json]:
    """The objects in a list, and none in anything else."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}
