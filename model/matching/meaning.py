"""How close two captions are in meaning, by a small multilingual sentence encoder on the CPU."""

import hashlib
import importlib.metadata
import threading
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from model.files import cached_folder
from model.hub import WEIGHTS, Pretrained
from model.matching.fingerprint import Floats
from model.runtimes.compiling import compile_apart

DEFAULT = Pretrained(
    name="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    revision="e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
)
FILES = (*WEIGHTS, "tokenizer.json")
MAX_TOKENS = 128
REMEMBERED = 1024


class Closeness(NamedTuple):
    whole: float
    """The cosine of the two captions."""
    by_word: float
    """The mean, over the second one's tokens, of the cosine with the nearest of the first one's."""


class Meanings:
    """Downloads and compiles its encoder, and loads it when first asked. Safe across threads."""

    def __init__(self, name_or_folder: str) -> None:
        source = DEFAULT if name_or_folder == DEFAULT.name else Pretrained.named(name_or_folder)
        self._files = source.fetch(*FILES)
        made_of = (
            self._files,
            (self._files / WEIGHTS[1]).stat().st_mtime,
            importlib.metadata.version("openvino"),
        )
        self._graph = cached_folder(
            f"compiled/{hashlib.sha256(repr(made_of).encode()).hexdigest()[:16]}",
            partial(compile_apart, source.name, "model.matching.export", str(self._files)),
        )
        self._lock = threading.Lock()
        self._request: Any = None
        self._tokens = lru_cache(REMEMBERED)(self._encode)

    def load(self) -> None:
        with self._lock:
            if self._request is None:
                import openvino

                self._tokenizer = Tokenizer.from_file(str(self._files / "tokenizer.json"))
                self._tokenizer.no_padding()
                self._tokenizer.enable_truncation(MAX_TOKENS)
                # In fp32, so that detectors on different processors agree.
                options = {
                    "INFERENCE_NUM_THREADS": 1,
                    "ENABLE_CPU_PINNING": False,
                    "INFERENCE_PRECISION_HINT": "f32",
                }
                compiled = openvino.Core().compile_model(self._graph / "encoder.xml", "CPU", options)
                self._request = compiled.create_infer_request()

    def closeness(self, first: str, second: str) -> Closeness:
        one, other = self._tokens(first[: 20 * MAX_TOKENS]), self._tokens(second[: 20 * MAX_TOKENS])
        pairs = _unit(one[1:-1]) @ _unit(other[1:-1]).T
        return Closeness(float(_unit(one.mean(0)) @ _unit(other.mean(0))), float(pairs.max(0).mean()))

    def _encode(self, text: str) -> Floats:
        self.load()
        tokens = np.array([self._tokenizer.encode(text).ids])
        with self._lock:
            return np.array(self._request.infer([tokens, np.ones_like(tokens)])[0][0])


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
