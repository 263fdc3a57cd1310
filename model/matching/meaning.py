"""How close two captions are in meaning, by a small multilingual sentence encoder on the CPU."""

import hashlib
import importlib.metadata
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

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


def compiled_encoder(name_or_folder: str) -> tuple[Path, Path]:
    """The folders of its files and of its graph, which are downloaded and compiled on first use."""
    source = DEFAULT if name_or_folder == DEFAULT.name else Pretrained.named(name_or_folder)
    files = source.fetch(*FILES)
    made_of = files, (files / WEIGHTS[1]).stat().st_mtime, importlib.metadata.version("openvino")
    return files, cached_folder(
        f"compiled/{hashlib.sha256(repr(made_of).encode()).hexdigest()[:16]}",
        partial(compile_apart, source.name, "model.matching.export", str(files)),
    )


class Meanings:
    """For one thread at a time."""

    def __init__(self, name_or_folder: str) -> None:
        import openvino

        files, graph = compiled_encoder(name_or_folder)
        self._tokenizer = Tokenizer.from_file(str(files / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)
        # In fp32, so that detectors on different processors agree.
        options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
        self._request = (
            openvino.Core().compile_model(graph / "encoder.xml", "CPU", options).create_infer_request()
        )
        self._tokens = lru_cache(REMEMBERED)(self._encode)

    def closeness(self, first: str, second: str) -> Closeness:
        one, other = self._tokens(first[: 20 * MAX_TOKENS]), self._tokens(second[: 20 * MAX_TOKENS])
        pairs = _unit(one[1:-1]) @ _unit(other[1:-1]).T
        return Closeness(float(_unit(one.mean(0)) @ _unit(other.mean(0))), float(pairs.max(0).mean()))

    def _encode(self, text: str) -> Floats:
        tokens = np.array([self._tokenizer.encode(text).ids])
        return np.array(self._request.infer([tokens, np.ones_like(tokens)])[0][0])


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
