"""What one would write first: stack a batch, copy it over, and run it under autocast and torch.compile."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice

import numpy as np
import torch

from model.preprocess import clean_text, decode_image
from model.tokens import tokeniser
from topology.processes import usable_cores

BATCH = 128


class PlainLoop:
    """For an MFCAN. Threads decode the next batch while the GPU has this one."""

    def __init__(self, bundle):
        network = bundle.network().to("cuda", memory_format=torch.channels_last)
        self._config, self._tokenise = bundle.manifest.network, tokeniser(bundle.manifest.network)
        self._run = torch.compile(lambda **inputs: network.compute(inputs, ["logit"])[0].sigmoid())

    def prepare(self, post):
        tokens, mask = (
            np.pad(each, (0, self._config.max_tokens - len(each)))
            for each in self._tokenise(clean_text(post[0]))[0]
        )
        return decode_image(post[1], self._config.image_size), tokens, mask

    @torch.no_grad()
    def score(self, rows):
        pixels, tokens, mask = (
            torch.from_numpy(np.stack(column)).cuda() for column in zip(*rows, strict=True)
        )
        with torch.autocast("cuda", torch.float16):
            return self._run(pixels=pixels, tokens=tokens, mask=mask).tolist()

    def rate(self, posts, batches=60):
        """Posts a second, from JPEG bytes to JSON."""
        source, start = cycle(posts), time.perf_counter()
        with ThreadPoolExecutor(usable_cores()) as pool:
            coming = pool.map(self.prepare, islice(source, BATCH))
            for later in reversed(range(batches)):
                rows, coming = list(coming), pool.map(self.prepare, islice(source, BATCH if later else 0))
                for number, p_fake in enumerate(self.score(rows)):
                    json.dumps({"post_id": number, "p_fake": p_fake})
        return round(batches * BATCH / (time.perf_counter() - start))
