"""Loads images as a detector does."""

import asyncio

from model.preprocess import decode_image
from workers.images.base import first_usable
from workers.images.loader import Loader
from workers.images.settings import ImageSettings


async def decode(image):
    return decode_image(image.data, 32)


def loading(scenario, **settings):
    """Run `scenario(load)`, where `load(*refs)` gives the reports of one post."""

    async def run():
        async with Loader(ImageSettings(**settings)) as loader:

            async def load(*refs, use=decode):
                return (await first_usable(loader, refs, use))[1]

            return await scenario(load)

    return asyncio.run(run())


def statuses(*refs, **settings):
    return [report.status for report in loading(lambda load: load(*refs), **settings)]


def at_once(refs, use=decode, **settings):
    """The status of each, as the only image of a post of its own."""
    found = loading(lambda load: asyncio.gather(*(load(ref, use=use) for ref in refs)), **settings)
    return [report.status for (report,) in found]
