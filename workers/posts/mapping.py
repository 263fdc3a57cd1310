"""Finds the fields of a post in an event of a team's own shape, or in a row of a table."""

from collections.abc import Callable, Mapping
from typing import Any

from workers.events import not_a_post
from workers.posts.cells import id_of, images_of, is_blank, structure_of, text_of, truth_of
from workers.posts.dialects.base import Json
from workers.posts.paths import Expression, expression, flat
from workers.posts.settings import Condition, MappingSettings
from workers.posts.times import spelled_time

Event = Mapping[str, Any]
Reader = Callable[[list[Any]], object]
"""Makes a field of the values found for it, of which there is at least one."""


class FieldMapping:
    def __init__(self, settings: MappingSettings, day_first: bool | None) -> None:
        def time(values: list[Any]) -> object:
            return spelled_time(values[0], day_first)

        readers: dict[str, Reader] = {
            "id": lambda values: id_of(values[0]),
            "updated_at": time,
            "text": lambda values: "\n\n".join(map(text_of, flat(values))),
            "images": lambda values: list(dict.fromkeys(ref for each in values for ref in images_of(each))),
            "created_at": time,
            "lang": _first_text,
            "label": _first_text,
            "event": _first_text,
        }
        if (
            "event" not in settings.model_dump(exclude_defaults=True)
            and "event" in settings.only | settings.deleted
        ):
            del readers["event"]  # Theirs is the kind of event, not a story.
        self._fields = {
            name: ([expression(source) for source in getattr(settings, name)], read)
            for name, read in readers.items()
        }
        self._meta = {name: expression(source) for name, source in (settings.meta or {}).items()}
        self._settings, self._only, self._deleted = settings, _test(settings.only), _test(settings.deleted)
        self.id_columns = list(dict.fromkeys(name for each in self._fields["id"][0] for name in each.columns))

    def posts(self, event: Event) -> list[Json]:
        """One in our own format, unvalidated, or none if the event is filtered out. Raises BadEvent."""
        post: Json = {}
        name = "deleted"
        try:
            if deleted := self._is_delete(event):
                post["deleted"] = True
            elif not self._only(event):
                return []
            for name in ("id", "updated_at") if deleted else self._fields:
                sources, read = self._fields[name]
                is_absent = _is_empty if name in ("id", "text") else is_blank
                if values := [
                    each for source in sources for each in source.values(event) if not is_absent(each)
                ]:
                    post[name] = read(values)
            name = "meta"
            post["meta"] = self._meta_of(event)
        except (ValueError, RecursionError) as error:
            raise not_a_post(f"{name}: {error}") from error
        if "id" not in post:
            raise not_a_post(f"id: there is nothing at `{'` or `'.join(self._settings.id)}`")
        return [post]

    def _is_delete(self, event: Event) -> bool:
        if self._settings.deleted:
            return self._deleted(event)
        return not is_blank(flag := event.get("deleted")) and truth_of(flag)

    def _meta_of(self, event: Event) -> Any:
        if self._settings.meta is not None:
            found = {name: _present(source, event) for name, source in self._meta.items()}
            return {name: each[0] if len(each) == 1 else each for name, each in found.items() if each}
        if not is_blank(meta := event.get("meta")):
            return structure_of(meta)
        return {
            name.removeprefix("meta."): value for name, value in event.items() if name.startswith("meta.")
        }


def _is_empty(value: object) -> bool:
    """A text or an id that says `NULL` may well mean it."""
    return value is None or value == "" or value != value


def _first_text(values: list[Any]) -> str | None:
    return next((text_of(each).strip() for each in flat(values) if each is not None), None)


def _present(source: Expression, event: Event) -> list[Any]:
    return [value for value in source.values(event) if value is not None]


def _test(condition: Condition) -> Callable[[Event], bool]:
    """True if each path has one of its values. They compare as text, which is all that a CSV file has."""
    wanted = [(expression(source), set(map(_folded, values))) for source, values in condition.items()]
    return lambda event: all(
        not values.isdisjoint(map(_folded, flat(source.values(event)) or [None])) for source, values in wanted
    )


def _folded(value: object) -> str:
    return "" if value is None else str(value).strip().lower()
