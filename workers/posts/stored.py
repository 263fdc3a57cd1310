"""Where the bytes of a file lie: on disk, behind a URL, or in a pipe."""

import glob
import io
import os
import re
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from model.errors import HoaxwatchError
from workers.images.settings import WEB

SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"]*=[^\s'\"]*")
"""A URL's login, and the query that signs it."""
SIGNS_OF_CHANGE = ("ETag", "etag", "Last-Modified", "LastModified", "last_modified", "mtime", "created")


class Stored:
    """A file that exists, and is not open yet."""

    def __init__(self, address: str | Path, info: Mapping[str, Any] | None = None) -> None:
        """`info` is what a listing has already said of a URL."""
        self.address = str(address)
        """What opens it again. It may hold a secret."""
        self.name = _public(self.address)
        self.base: str | None = None
        self.size: int | None = None
        self.stamp: str | None = None
        self.bytes_read = 0
        with _explained(self.name):
            if self.address == "-":
                self.base = str(Path.cwd())
            elif _is_local(self.address):
                self._look_at(_path(self.address))
            else:
                self._ask_about(info)

    def _look_at(self, path: Path) -> None:
        found = path.stat()
        self._refuse_folder(stat.S_ISDIR(found.st_mode))
        self.address, self.base = str(path.absolute()), str(Path.cwd())
        if stat.S_ISREG(found.st_mode):
            self.base, self.size = str(path.resolve().parent), found.st_size
            self.stamp = f"{found.st_size}/{found.st_mtime_ns}"

    def _ask_about(self, info: Mapping[str, Any] | None) -> None:
        system, path = _file_system(self.address)
        info = info or system.info(path)
        self._refuse_folder(info["type"] == "directory")
        self.size = info.get("size")
        sign = next((info[name] for name in SIGNS_OF_CHANGE if name in info), "")
        self.stamp = f"{self.size}/{sign.timestamp() if isinstance(sign, datetime) else sign}"
        if self.address.startswith(WEB):
            scheme, _, rest = self.address.partition("?")[0].partition("://")
            self.base = f"{scheme}://{rest.rsplit('/', 1)[0]}"

    def _refuse_folder(self, is_folder: bool) -> None:
        if is_folder:
            raise HoaxwatchError(
                f"{self.name} is a folder: name its files, as in '{self.name.rstrip('/')}/*'"
            )

    def open(self) -> Reading:
        self.bytes_read = 0
        with _explained(self.name):
            if self.address == "-":
                # Not `sys.stdin` itself: a thread left waiting on that aborts the interpreter at exit.
                return Reading(self, io.FileIO(sys.stdin.fileno(), closefd=False), can_seek=False)
            if _is_local(self.address):
                return Reading(self, io.FileIO(self.address), can_seek=self.size is not None)
            system, path = _file_system(self.address)
            if self.address.startswith(WEB):  # In one request, since not every server knows ranges.
                return Reading(self, system.open(path, block_size=0), can_seek=False)
            return Reading(self, system.open(path), can_seek=True)


class Reading(io.RawIOBase):
    """An open file that counts its bytes. A read gives what has come, and fails with HoaxwatchError."""

    def __init__(self, stored: Stored, file: Any, *, can_seek: bool) -> None:
        self._stored, self._file, self._can_seek = stored, file, can_seek

    def read(self, size: int = -1) -> bytes:
        with _explained(self._stored.name):
            data: bytes = self._file.read(size)
        self._stored.bytes_read += len(data)
        return data

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._can_seek

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def close(self) -> None:
        self._file.close()
        super().close()


def matching(pattern: str) -> list[Stored]:
    """The file of that name, or else the files that match it as a glob, in order."""
    if not re.search(r"[*\[]" if pattern.startswith(WEB) else r"[*?\[]", _public(pattern)):
        return [Stored(pattern)]
    with _explained(_public(pattern)):
        found = _on_disk(_path(pattern)) if _is_local(pattern) else _at_url(pattern)
    if not found:
        raise HoaxwatchError(f"no file matches {_public(pattern)}")
    return found


def _on_disk(pattern: Path) -> list[Stored]:
    if pattern.exists():
        return [Stored(pattern)]
    names = glob.glob(str(pattern), recursive=True)  # noqa: PTH207 (`Path.glob` takes no absolute pattern.)
    return [Stored(name) for name in sorted(names) if not Path(name).is_dir()]


def _at_url(pattern: str) -> list[Stored]:
    system, path = _file_system(pattern)
    if system.isfile(path):
        return [Stored(pattern)]
    files = {name: info for name, info in system.glob(path, detail=True).items() if info["type"] == "file"}
    # A listing leaves out the host and the login, so each match takes the glob's place in the URL.
    return [
        Stored(pattern.replace(path.lstrip("/"), name.lstrip("/"), 1), files[name]) for name in sorted(files)
    ]


def _is_local(address: str) -> bool:
    return "://" not in address or address.startswith("file://")


def _path(address: str) -> Path:
    return Path(os.path.expanduser(address.removeprefix("file://")))  # noqa: PTH111 (It spares `~name.csv`.)


def _file_system(url: str) -> tuple[Any, str]:
    import aiohttp
    import fsspec

    # By default a download may take five minutes in all, and a replay reads for hours.
    patient = {"client_kwargs": {"timeout": aiohttp.ClientTimeout(sock_connect=30, sock_read=300)}}
    system, path = fsspec.url_to_fs(url, **(patient if url.startswith(WEB) else {}))
    return system, path


def _public(text: str) -> str:
    return SECRETS.sub("", text) if "://" in text else text


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except HoaxwatchError:
        raise
    except Exception as error:  # Each of fsspec's back ends raises its own kinds.
        cause = error.__cause__ or error
        missing = "No such file" if isinstance(cause, FileNotFoundError) else None
        why = getattr(cause, "strerror", None) or missing or str(cause) or type(cause).__name__
        raise HoaxwatchError(f"cannot read {name}: {_public(why)}") from None
