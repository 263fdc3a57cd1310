"""A bundle: a folder with a manifest and the trained weights. It holds no pickle and no code."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import ValidationError, model_validator

from model import preprocess
from model.calibration import Calibration, Evidence
from model.download import downloaded
from model.errors import HoaxwatchError, describe
from model.metrics import Metrics
from model.networks.config import NetworkConfig
from model.presets import PRESETS
from model.schema import Section
from model.training.recipe import Recipe
from model.tuning import Tuning

if TYPE_CHECKING:
    from torch import Tensor

    from model.networks.stages import Network

FORMAT = 1
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
SEEN = "seen.safetensors"
RANGES = "ranges.safetensors"
CARD = "README.md"
CHECKPOINT = "checkpoint.pt"
"""Only while the folder is being trained."""
SHIPPED = Path(__file__).parent / "shipped"


class Side(Section):
    """A file of labelled posts."""

    name: str
    posts: int
    fake: int
    images: int
    events: list[str]
    overlap: dict[str, int]
    """Its posts that share something with the training posts, by what they share."""


class TrainingRecord(Section):
    about: str
    data: Side
    recipe: Recipe
    epochs: int


class Validation(Section):
    """The held-out posts that the calibration was fitted to."""

    data: Side | None
    """None where they are folds of the training posts."""
    folds: int
    results: dict[Evidence, Metrics]
    """With each image and each class weighted equally."""


class Test(Section):
    data: Side
    results: Metrics
    unseen: Metrics | None
    """Without the overlap, if there is any."""


class Manifest(Section):
    format: Literal[1] = 1
    name: str
    network: NetworkConfig
    preprocessing: Literal[1] = preprocess.VERSION
    signals: list[str]
    """What the network answers, in its order."""
    calibration: Calibration
    training: TrainingRecord
    validation: Validation
    test: Test | None
    weights_sha256: str
    self_test: dict[str, list[float]]
    """Each signal in fp32, on `model.runtimes.parity.probes`."""
    tuning: Tuning | None = None

    @property
    def checksums(self) -> dict[str, str]:
        """By the file's name."""
        ranges = self.tuning and self.tuning.ranges_sha256
        return {WEIGHTS: self.weights_sha256} | ({RANGES: ranges} if ranges else {})

    @model_validator(mode="after")
    def _signals_agree(self) -> Self:
        used = {name for curve in self.calibration.curves.values() for name in curve.weights}
        used |= {"logit", *(f"{modality}_novelty" for modality in self.calibration.novelty_limits)}
        probes = {name: len(values) for name, values in self.self_test.items()}
        if used - set(self.signals) or probes != dict.fromkeys(
            self.signals, 4 ** len(self.network.modalities)
        ):
            raise ValueError("its calibration or its self-test does not fit its signals")
        return self


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    digest: str
    """Changes with the weights, and with anything else in the manifest."""
    url: str | None = None
    """Where it was downloaded from."""

    @classmethod
    def open(cls, name_or_folder: str) -> Self:
        """A shipped bundle by its name, or any bundle by its folder or its URL."""
        shipped = {path.parent.name: path.parent for path in SHIPPED.glob(f"*/{MANIFEST}")}
        folder, url = shipped.get(name_or_folder) or Path(name_or_folder).expanduser().resolve(), None
        if "://" in name_or_folder:
            folder, url = downloaded(name_or_folder, MANIFEST, [WEIGHTS], [SEEN, RANGES, CARD])
        if not (folder / MANIFEST).is_file():
            if name_or_folder.partition(":")[0] in PRESETS:
                raise HoaxwatchError(
                    f"{name_or_folder} is not shipped trained: give the folder that you make with "
                    f"`hoaxwatch train FILE --model {name_or_folder} --out DIR`"
                )
            raise HoaxwatchError(
                f"no model bundle '{name_or_folder}': name a shipped one ({', '.join(sorted(shipped))}) "
                "or a folder made by `hoaxwatch train`"
            )
        try:
            content = json.loads((folder / MANIFEST).read_bytes())
            if isinstance(content, dict) and content.get("format", FORMAT) != FORMAT:
                raise HoaxwatchError(f"the bundle {folder} has format {content['format']}: upgrade hoaxwatch")
            manifest = Manifest.model_validate(content)
            for name, checksum in manifest.checksums.items():
                if hashlib.sha256((folder / name).read_bytes()).hexdigest() != checksum:
                    raise ValueError(f"{name} does not match its checksum")
        except (OSError, ValueError) as error:
            cause = describe(error) if isinstance(error, ValidationError) else error
            if url:  # As when it was caught in the middle of an upload.
                shutil.rmtree(folder, ignore_errors=True)
            raise HoaxwatchError(f"the bundle {url or folder} is damaged: {cause}") from error
        digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
        return cls(folder, manifest, digest, url)

    @property
    def id(self) -> str:
        """How a verdict names this model."""
        return f"{self.manifest.name}@{self.digest[:6]}"

    @property
    def locator(self) -> str:
        """What opens this bundle from any folder, and on any machine that has it."""
        return self.folder.name if self.folder.parent == SHIPPED else self.url or str(self.folder)

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def network(self) -> Network:
        """The network in fp32, ready to score. Downloads its encoders on first use."""
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        from model.networks.build import build

        try:
            weights = load_file(self.folder / WEIGHTS)
        except SafetensorError as error:
            raise HoaxwatchError(f"cannot load the weights in {self.folder}: {error}") from error
        network = build(self.manifest.network)
        if _shapes(weights) != _shapes(network.trained_state()) or network.signals != self.manifest.signals:
            raise HoaxwatchError(f"the weights in {self.folder} do not fit the network in its manifest")
        network.load_state_dict(weights, strict=False)
        return network


def _shapes(weights: Mapping[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(tensor.shape) for name, tensor in weights.items()}
