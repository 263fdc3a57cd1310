"""Paths into an event, such as `media[].url`, and templates made of them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from workers.events import BadEvent, parse_json
from workers.posts.cells import text_of

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
STEP = re.compile(r"[^.\[\]]+")
WORD_BREAK = re.compile(r"[\s-]+|(?<=[a-z]{2})(?=[A-Z])")


def column_name(heading: str) -> str:
    """`Created At`, `createdAt` and `CREATED_AT` are all `created_at`."""
    return WORD_BREAK.sub("_", heading.strip()).lower()


class Path:
    """Keys joined by dots. A list gives each of its items, or one by `[0]`. JSON in a string is entered."""

    def __init__(self, path: str) -> None:
        steps = [step for step in STEP.findall(path) if step != "*"]
        if not steps or "{" in path or "}" in path:
            raise ValueError(
                f"'{path}' is not a path such as user.name or a template such as {{user.id}}.jpg"
            )
        self._whole, (self._first, *self._rest) = path, steps
        self.columns = column_name(path), column_name(self._first)
        """In a table it is a column with the dots in its name, or it leads into a cell."""

    def values(self, event: Mapping[str, Any]) -> list[Any]:
        """With None for an item that lacks the rest of the path, so that two paths stay in step."""
        if (value := event.get(self._whole, event.get(self.columns[0]))) is not None:
            return [value]
        if (value := event.get(self._first, event.get(self.columns[1]))) is None:
            return []
        found = [value]
        for step in self._rest:
            found = [inner for value in found for inner in _under(value, step)]
        return found


def _under(value: Any, step: str) -> list[Any]:
    if isinstance(value, str):
        with suppress(BadEvent):
            value = parse_json(value.encode())
    if not isinstance(value, list):
        return [value.get(step) if isinstance(value, dict) else None]
    if step.isdecimal():
        return value[int(step) : int(step) + 1]
    return [inner for item in value for inner in _under(item, step)]


def flat(values: list[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, list) else (value,))]


class Template:
    """Text with `{paths}`, filled once for each item of a list, and not where a part is absent."""

    def __init__(self, template: str) -> None:
        parts = PLACEHOLDER.split(template)
        if any("{" in text or "}" in text for text in parts[::2]):
            raise ValueError(f"the braces of '{template}' do not pair up")
        self._form, self._paths = "{}".join(parts[::2]), [Path(path) for path in parts[1::2]]
        self._is_url = "://" in parts[0]
        self.columns: tuple[str, ...] = self._paths[0].columns

    def values(self, event: Mapping[str, Any]) -> list[Any]:
        found = [flat(path.values(event)) for path in self._paths]
        most = max(map(len, found))
        fillings = zip(*(each * most if len(each) == 1 else each for each in found), strict=False)
        return [
            self._form.format(*map(self._shown, each))
            for each in fillings
            if None not in each and "" not in each
        ]

    def _shown(self, value: object) -> str:
        return quote(text_of(value), safe="/%:@") if self._is_url else text_of(value)


Expression = Path | Template


def expression(source: str) -> Expression:
    return Template(source) if PLACEHOLDER.search(source) else Path(source)
