"""Where images are kept, since they vanish from the web: our archive, or a user's own folder."""

import hashlib
import uuid
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Protocol

import fsspec
from fsspec.implementations.local import LocalFileSystem
from yarl import URL

from model.errors import HoaxwatchError
from workers.images.base import Image, ImageFailure
from workers.images.policy import file_under
from workers.images.settings import is_web

DEEPEST = 12
"""Of a URL's host and path, the last steps that a folder may mirror."""


class Shelf(Protocol):
    def get(self, ref: str, max_bytes: int) -> Image | None:
        """Blocks. Raises ImageFailure for one that is too large."""


class Place:
    """A folder, or an fsspec URL."""

    def __init__(self, where: str | Path) -> None:
        try:
            self._files, root = fsspec.url_to_fs(str(where))
        except (ImportError, ValueError) as error:
            raise HoaxwatchError(f"cannot open the folder of images: {error}") from error
        self.is_local = isinstance(self._files, LocalFileSystem)
        self.root = str(Path(root).resolve()) if self.is_local else root.rstrip("/")
        self.locator = self.root if self.is_local else str(where)
        """Finds it from any current folder."""

    def exists(self) -> bool:
        return bool(self._files.isdir(self.root))

    def _read(self, name: str, max_bytes: int) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            info = self._files.info(path := f"{self.root}/{name}")
            if info["type"] == "file":
                if (info["size"] or 0) > max_bytes:
                    raise ImageFailure("too_large")
                return bytes(self._files.cat_file(path))
        return None


class Archive(Place):
    """`images/ab/<sha256>` holds the bytes, and `urls/cd/<sha256 of a reference>` says which it last gave."""

    def get(self, ref: str, max_bytes: int) -> Image | None:
        if pointer := self._read(_pointer(ref), max_bytes):
            data = self._read(_name("images", sha256 := pointer.hex()), max_bytes)
            if data is not None and hashlib.sha256(data).hexdigest() == sha256:
                return Image(data, sha256)
        return None

    def put(self, ref: str, image: Image) -> None:
        self._write(_name("images", image.sha256), image.data)
        self._write(_pointer(ref), bytes.fromhex(image.sha256))

    def check(self) -> None:
        """Raises HoaxwatchError unless it can be written."""
        try:
            self._write("README", b"An image archive of hoaxwatch. Its layout is in docs/images.md.\n")
        except Exception as error:  # Each kind of storage refuses in its own words.
            raise HoaxwatchError(f"cannot write to the image archive: {error}") from error

    def _write(self, name: str, data: bytes) -> None:
        path = f"{self.root}/{name}"
        if self.is_local:  # Only an object store shows a file whole or not at all.
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            partial = Path(path).with_name(f".{uuid.uuid4().hex}")
            partial.write_bytes(data)
            partial.replace(path)
        else:
            self._files.pipe_file(path, data)


def _pointer(ref: str) -> str:
    return _name("urls", hashlib.sha256(ref.encode()).hexdigest())


def _name(kind: str, sha256: str) -> str:
    return f"{kind}/{sha256[:2]}/{sha256}"


class Folder(Place):
    """Files under their references' own names: a URL's host and path, or as much of its end as is there."""

    def get(self, ref: str, max_bytes: int) -> Image | None:
        for name in _names(ref):
            if self.is_local:
                file_under(Path(self.root), name)  # Raises for a link that leads out.
            if (data := self._read(name, max_bytes)) is not None:
                return Image(data, hashlib.sha256(data).hexdigest())
        return None


def _names(ref: str) -> list[str]:
    """The longest first."""
    try:
        path = f"{URL(ref).host}{URL(ref).path}" if is_web(ref) else ref
    except ValueError:
        return []
    steps = [step for step in path.split("/") if step not in ("", ".")][-DEEPEST:]
    usable = list(takewhile(_can_name_a_file, reversed(steps)))
    return ["/".join(steps[-count:]) for count in range(len(usable), 0, -1)]


def _can_name_a_file(step: str) -> bool:
    return step != ".." and step.isprintable() and len(step.encode()) <= 255
