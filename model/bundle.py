"""A bundle: a folder with a manifest and the trained weights. It holds no pickle and no code."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, ValidationError

from model.calibration import BASE_RATE, Calibration, Evidence
from model.errors import HoaxwatchError, describe
from model.metrics import Metrics
from model.networks.config import MfcanConfig
from model.preprocess import Tokeniser
from model.schema import Section

if TYPE_CHECKING:
    from torch import Tensor

    from model.networks.stages import Network

FORMAT = 1
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
SHIPPED = Path(__file__).parent / "shipped"


class Side(Section):
    """One side of the split."""

    posts: int
    fake: int
    images: int
    events: list[str]


class TrainingRecord(Section):
    data: str
    seed: int
    epochs: int
    trained_on: Side
    held_out: Side
    results: dict[Evidence, Metrics]
    """On the held-out side, with each image and each class weighted equally."""


class Manifest(Section):
    format: Literal[1] = 1
    name: str
    network: MfcanConfig
    preprocessing: Literal[1] = 1
    """The version of the recipe in `model.preprocess` that the weights were trained with."""
    base_rate: float = BASE_RATE
    calibration: dict[Evidence, Calibration]
    """By what the post had to score. A post with evidence that is not listed is `uncertain`."""
    training: TrainingRecord
    weights_sha256: str
    self_test: list[float] = Field(min_length=16, max_length=16)
    """The fp32 logits of `model.runtimes.parity.probes`."""


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    digest: str
    """Changes with the weights, and with anything else in the manifest."""

    @classmethod
    def open(cls, name_or_folder: str) -> Self:
        """A shipped bundle by its name, or any bundle by its folder."""
        shipped = {path.parent.name: path.parent for path in SHIPPED.glob(f"*/{MANIFEST}")}
        folder = shipped.get(name_or_folder) or Path(name_or_folder).expanduser().resolve()
        if not (folder / MANIFEST).is_file():
            raise HoaxwatchError(
                f"no model bundle '{name_or_folder}': name a shipped one ({', '.join(sorted(shipped))}) "
                "or a folder made by `hoaxwatch train`"
            )
        try:
            content = json.loads((folder / MANIFEST).read_bytes())
            if isinstance(content, dict) and content.get("format", FORMAT) != FORMAT:
                raise HoaxwatchError(f"the bundle {folder} has format {content['format']}: upgrade hoaxwatch")
            manifest = Manifest.model_validate(content)
            if hashlib.sha256((folder / WEIGHTS).read_bytes()).hexdigest() != manifest.weights_sha256:
                raise ValueError(f"{WEIGHTS} does not match its checksum")
        except (OSError, ValueError) as error:
            cause = describe(error) if isinstance(error, ValidationError) else error
            raise HoaxwatchError(f"the bundle {folder} is damaged: {cause}") from error
        return cls(folder, manifest, hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest())

    @property
    def id(self) -> str:
        """How a verdict names this model."""
        return f"{self.manifest.name}@{self.digest[:6]}"

    @property
    def locator(self) -> str:
        """What opens this bundle from any folder, and on any machine that has it."""
        return self.folder.name if self.folder.parent == SHIPPED else str(self.folder)

    def network(self) -> "Network":
        """The network in fp32, ready to score. Downloads its encoders on first use."""
        from safetensors.torch import load_file

        from model.networks import mfcan

        self.manifest.network.fetch_encoders()
        try:
            network = mfcan.build(self.manifest.network)
            weights = load_file(self.folder / WEIGHTS)
        except Exception as error:  # Each library has exceptions of its own for a file that it will not read.
            cause = str(error).partition("\n")[0]
            raise HoaxwatchError(f"cannot load the bundle {self.folder} or its encoders: {cause}") from error
        if _shapes(weights) != _shapes(network.trained_state()):
            raise HoaxwatchError(f"the weights in {self.folder} do not fit the network in its manifest")
        network.load_state_dict(weights, strict=False)
        return network.eval()


def tokeniser(config: MfcanConfig) -> Tokeniser:
    return Tokeniser(config.text_encoder.fetch("tokenizer.json") / "tokenizer.json", config.max_tokens)


def _shapes(weights: "Mapping[str, Tensor]") -> dict[str, tuple[int, ...]]:
    return {name: tuple(tensor.shape) for name, tensor in weights.items()}
