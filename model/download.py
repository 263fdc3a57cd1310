"""Bundles at a URL. `URL#PIN` names one manifest, so every machine gets the same model, and gets it once."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from model.errors import HoaxwatchError
from model.files import cached_folder

PIN = re.compile(r"[0-9a-f]{16}")
SECRET = re.compile(r"://[^/]*:[^/]*@|\?")


def refuse_secrets(address: str) -> str:
    """Raises HoaxwatchError. A model's address is logged."""
    if "://" in address and SECRET.search(address):
        raise HoaxwatchError("a bundle's URL may hold no password or query: put those in the environment")
    return address


def downloaded(
    address: str, manifest: str, needed: Sequence[str], optional: Sequence[str]
) -> tuple[Path, str]:
    """The bundle's folder in the cache, and its address with a pin."""
    url, _, pin = refuse_secrets(address).partition("#")
    url = url.rstrip("/")

    def read(name: str) -> bytes:
        import fsspec

        system, path = fsspec.url_to_fs(f"{url}/{name}")
        return bytes(system.cat_file(path))

    def fill(folder: Path) -> None:
        if _pin_of(content := read(manifest)) != pin:
            raise ValueError("it is no longer the same model: give each model a URL of its own")
        (folder / manifest).write_bytes(content)
        for name in needed:
            (folder / name).write_bytes(read(name))
        for name in optional:
            with suppress(FileNotFoundError):
                (folder / name).write_bytes(read(name))

    try:
        if not PIN.fullmatch(pin := pin or _pin_of(read(manifest))):
            raise ValueError("what follows # must be the first 16 digits of the manifest's SHA-256")
        return cached_folder(f"bundles/{pin}", fill), f"{url}#{pin}"
    except Exception as error:  # Each of fsspec's back ends raises its own kinds.
        cause = f"there is no {error}" if isinstance(error, FileNotFoundError) else str(error) or repr(error)
        raise HoaxwatchError(f"cannot download the bundle {url}: {cause}") from error


def _pin_of(manifest: bytes) -> str:
    return hashlib.sha256(manifest).hexdigest()[:16]
