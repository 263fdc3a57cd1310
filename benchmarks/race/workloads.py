"""The posts of each workload, made from MediaEval 2016 and Weibo-MFAN, and a web server for their images."""

import io
import itertools
import json
import random
import sys
from pathlib import Path

from aiohttp import web
from PIL import Image

from model.preprocess import clean_text

LARGE, LARGE_PHOTOS = (4000, 3000), 12


def posts_in(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def distinct(texts):
    """In a random order, none of them the same to a network."""
    found = list({clean_text(text).lower(): text for text in texts if clean_text(text)}.values())
    random.Random(0).shuffle(found)
    return found


class Workloads:
    """Each is an endless series of (text, image), in which no text and no image file comes twice."""

    NAMES = ("distinct", "weibo", "large photos", "text only")

    def __init__(self, data, base):
        self._data, self._base = data, base
        tweets, weibo = posts_in(data / "mediaeval/train.jsonl"), posts_in(data / "weibo-mfan/train.jsonl")
        texts = distinct(post["text"] for post in tweets)
        photos = distinct(f"mediaeval/{post['images'][0]}" for post in tweets)
        self.series = {
            "distinct": self._series(texts[::3], photos),
            "weibo": self._series(
                distinct(post["text"] for post in weibo),
                [f"weibo-mfan/{post['images'][0]}" for post in weibo],
            ),
            "large photos": self._series(texts[1::3], [f"large/{number}" for number in range(LARGE_PHOTOS)]),
            "text only": self._series(texts[2::3], [None]),
        }

    def _series(self, texts, photos):
        for number, photo in enumerate(itertools.cycle(photos)):
            lap, place = divmod(number, len(texts))
            yield f"{lap or ''} {texts[place]}".strip(), photo and f"{self._base}/{number}/{photo}"

    def take(self, name, count):
        return list(itertools.islice(self.series[name], count))

    def mediaeval(self):
        """The test set in its real order, where images repeat."""
        posts = posts_in(self._data / "mediaeval/test.jsonl")
        return [(post["text"], f"{self._base}/test/mediaeval/{post['images'][0]}") for post in posts]


def enlarged(file):
    """As large as a phone's photo, with a sensor's grain."""
    picture = Image.open(file).convert("RGB").resize(LARGE)
    grainy = Image.blend(picture, Image.effect_noise(LARGE, 64).convert("RGB"), 0.07)
    grainy.save(content := io.BytesIO(), "JPEG", quality=85)
    return content.getvalue()


def serve(data, port):
    """/SALT/NAME is the file with SALT after its end, which makes it another file to any cache."""
    files = {str(file.relative_to(data)): file.read_bytes() for file in data.glob("*/images/*")}
    originals = sorted((data / "mediaeval/images").iterdir())[::37][:LARGE_PHOTOS]
    files |= {f"large/{number}": enlarged(file) for number, file in enumerate(originals)}

    async def photo(request):
        return web.Response(body=files[request.match_info["name"]] + request.match_info["salt"].encode())

    app = web.Application()
    app.router.add_get("/{salt}/{name:.+}", photo)
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, print=None)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), int(sys.argv[2]))
