"""Keeps downloaded images by their content, since images vanish from the web."""

import asyncio
import hashlib
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from workers.images.base import Image, ImageLoader
from workers.images.patience import Patience
from workers.images.settings import WEB


class Archive:
    """`images/ab/<sha256>` holds the bytes, and `urls/cd/<sha256 of the URL>` says which a URL gave."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, url: str) -> Image | None:
        with suppress(FileNotFoundError):
            sha256 = self._pointer(url).read_bytes().hex()
            data = self._path("images", sha256).read_bytes()
            if hashlib.sha256(data).hexdigest() == sha256:
                return Image(data, sha256)
        return None

    def put(self, url: str, image: Image) -> None:
        _write(self._path("images", image.sha256), image.data)
        _write(self._pointer(url), bytes.fromhex(image.sha256))

    def _pointer(self, url: str) -> Path:
        return self._path("urls", hashlib.sha256(url.encode()).hexdigest())

    def _path(self, kind: str, sha256: str) -> Path:
        return self._folder / kind / sha256[:2] / (sha256 or "none")


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}")
    partial.write_bytes(data)
    partial.replace(path)


class ArchivingLoader:
    """An ImageLoader that asks the web only for what the archive lacks, and then adds that."""

    def __init__(self, loader: ImageLoader, archive: Archive) -> None:
        self.deadline_s = loader.deadline_s
        self._loader, self._archive = loader, archive

    @property
    def stalled(self) -> int:
        return self._loader.stalled

    @asynccontextmanager
    async def load(self, ref: str, patience: Patience) -> AsyncIterator[Image]:
        url = ref.strip()
        remote = url.lower().startswith(WEB)
        if remote and (kept := await asyncio.to_thread(self._archive.get, url)):
            yield kept
            return
        async with self._loader.load(ref, patience) as image:
            if remote:
                await asyncio.to_thread(self._archive.put, url, image)
            yield image
