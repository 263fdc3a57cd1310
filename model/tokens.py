"""A post's cleaned text to the arrays that a network reads."""

import re
from collections.abc import Callable

import numpy as np
from tokenizers import Tokenizer

from model.hub import Pretrained
from model.networks.config import FndbConfig, NetworkConfig
from model.runtimes.base import Row

CHARACTERS_PER_TOKEN = 50
"""Text beyond this allowance is cut before the tokenizer, whose time grows with all that it is given."""
SENTENCE_END = re.compile(r"(?<=[.!?]) (?=[^a-z])|(?<=[\u3002\uff01\uff1f]) ?(?=[\w\u3010\u201c#@])")

Tokenise = Callable[[str], tuple[Row, bool]]
"""A text's arrays, and whether it had to be cut."""


class Encoder:
    def __init__(self, source: Pretrained) -> None:
        self._tokenizer = Tokenizer.from_file(str(source.fetch("tokenizer.json") / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # An author's "[SEP]" is text, not a control token.
        # Framing a text here is cheaper than the tokenizer's own cutting, which frames what it cuts off too.
        sample = self._tokenizer.encode("a")
        words = [index for index, added in enumerate(sample.special_tokens_mask) if not added]
        self._before, self._after = sample.ids[: words[0]], sample.ids[words[-1] + 1 :]
        self.controls = len(self._before) + len(self._after)

    def __call__(self, text: str, room: int) -> tuple[list[int], bool]:
        """At most `room` tokens, the control tokens included."""
        allowance, words = room * CHARACTERS_PER_TOKEN, room - self.controls
        ids = self._tokenizer.encode(text[:allowance], add_special_tokens=False).ids
        return self._before + ids[:words] + self._after, len(ids) > words or len(text) > allowance


class Sentences:
    """(tokens, mask): the sentences one after another, and the number of each token's sentence."""

    def __init__(self, config: NetworkConfig) -> None:
        self._encode = Encoder(config.text_encoder)
        self._max_tokens = config.max_tokens
        self._breaks = config.sentences - 1 if config.architecture == "fndb" else 0

    def __call__(self, text: str) -> tuple[Row, bool]:
        tokens: list[int] = []
        mask: list[int] = []
        cut = False
        sentences = SENTENCE_END.split(text, self._breaks) if self._breaks else [text]
        for number, sentence in enumerate(sentences, 1):
            room = self._max_tokens - len(tokens)
            if cut := cut or room <= self._encode.controls:
                break
            ids, cut = self._encode(sentence, room)
            tokens += ids
            mask += [number] * len(ids)
        return (np.array(tokens, np.int64), np.array(mask, np.int64)), cut


class Captions:
    """(caption,): the text as BLIP and SigLIP were trained on it, in lower case and padded with token 0."""

    def __init__(self, config: FndbConfig) -> None:
        self._encode = Encoder(config.joint_encoder)
        self._length = config.caption_tokens

    def __call__(self, text: str) -> tuple[Row, bool]:
        ids, cut = self._encode(text.lower(), self._length)
        return (np.array(ids + [0] * (self._length - len(ids)), np.int64),), cut


def tokeniser(config: NetworkConfig) -> Tokenise:
    """Makes a network's text inputs, in their order."""
    readers: list[Tokenise] = [Sentences(config)] if "text_encoder" in config.encoders else []
    if config.architecture == "fndb" and "joint_encoder" in config.encoders:
        readers.append(Captions(config))

    def tokenise(text: str) -> tuple[Row, bool]:
        read = [reader(text) for reader in readers]
        return tuple(array for row, _ in read for array in row), any(cut for _, cut in read)

    return tokenise
