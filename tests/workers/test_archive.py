"""The image archive, a user's own folder, and the loaders that use them."""

import asyncio
import hashlib

import pytest
from structlog.testing import capture_logs

from model.errors import HoaxwatchError
from tests.web import PHOTO
from tests.workers.loading import decode
from workers.images.archive import Archive, Folder
from workers.images.base import Image, ImageFailure, first_usable
from workers.images.keeping import Archiving, ShelvesFirst
from workers.images.loader import Loader
from workers.images.settings import ImageSettings

LIMIT = 1 << 20


def image(data):
    return Image(data, hashlib.sha256(data).hexdigest())


def statuses(host, wrap, *refs):
    async def run():
        async with Loader(ImageSettings(allow_hosts=[host.address])) as loader:
            wrapped = wrap(loader)
            return [(await first_usable(wrapped, [ref], decode))[1][0].status for ref in refs]

    return asyncio.run(run())


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_what_was_archived_is_there_when_the_web_has_lost_it(host, tmp_path, scheme):
    archive, refs = Archive(f"{scheme}{tmp_path}"), [f"{host.url}/{name}" for name in ("a", "b", "new")]
    assert statuses(host, lambda web: Archiving(web, archive, urls_only=False), *refs[:2]) == ["ok"] * 2
    host.requests.clear()
    found = statuses(host, lambda web: ShelvesFirst(web, [archive], LIMIT, offline=True), *refs)
    assert (found, host.requests) == (["ok", "ok", "not_archived"], [])
    assert statuses(host, lambda web: ShelvesFirst(web, [archive], LIMIT), *refs, *refs) == ["ok"] * 6
    assert host.requests == ["/new"]


def test_the_layout_is_as_documented_and_a_damaged_image_is_not_served(tmp_path):
    archive, photo, ref = Archive(tmp_path), image(PHOTO), "https://example.org/a.jpg"
    for each in (ref, f"{ref}?again"):
        archive.put(each, photo)
    [file], name = tmp_path.glob("images/*/*"), hashlib.sha256(ref.encode()).hexdigest()
    assert (file, file.read_bytes()) == (tmp_path / "images" / photo.sha256[:2] / photo.sha256, PHOTO)
    assert (tmp_path / "urls" / name[:2] / name).read_bytes().hex() == photo.sha256
    assert archive.get(ref, LIMIT) == photo
    with pytest.raises(ImageFailure, match="too_large"):
        archive.get(ref, 100)
    file.write_bytes(PHOTO[:-1])
    assert archive.get(ref, LIMIT) is None


def test_an_archive_that_cannot_be_written_costs_no_verdict(host, tmp_path):
    (tmp_path / "file").touch()
    archive, refs = Archive(tmp_path / "file"), [f"{host.url}/{n}" for n in range(3)]
    with pytest.raises(HoaxwatchError, match="cannot write"):
        archive.check()
    with capture_logs() as logs:
        assert statuses(host, lambda web: Archiving(web, archive, urls_only=False), *refs) == ["ok"] * 3
    assert [each["event"] for each in logs] == ["cannot write to the image archive"]


@pytest.mark.parametrize(
    ("ref", "found"),
    [
        ("https://cdn.example.org/a/b.jpg?size=large", "cdn.example.org/a/b.jpg"),
        ("https://other.example.org/x/a/b.jpg", "a/b.jpg"),
        ("https://other.example.org/c%20d.jpg", "c d.jpg"),
        ("elsewhere/b.jpg", "b.jpg"),
        ("https://cdn.example.org/a", None),
        ("../outside.jpg", None),
        ("https://cdn.example.org/%2E%2E%2Foutside.jpg", None),
        ("a\0/" + "b" * 300, None),
    ],
)
def test_a_folder_is_searched_by_the_longest_end_of_a_reference(tmp_path, ref, found):
    for name in ("cdn.example.org/a/b.jpg", "a/b.jpg", "b.jpg", "c d.jpg", "../outside.jpg"):
        (file := tmp_path / "folder" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(name)
    assert Folder(tmp_path / "folder").get(ref, LIMIT) == (found and image(found.encode()))
