"""Picks the fastest runtime that keeps a bundle's answers on this machine."""

import ctypes
import hashlib
import importlib.metadata
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import structlog
from pydantic import AfterValidator, Field

from model.bundle import Bundle
from model.download import refuse_secrets
from model.errors import HoaxwatchError
from model.files import cached_folder
from model.presets import DEFAULT
from model.runtimes.base import Modality, Runtime
from model.runtimes.compiling import compile_apart
from model.runtimes.parity import self_test
from model.schema import Section
from model.scorer import Scorer
from model.tokens import tokeniser
from model.tuning import TOLERANCE

log = structlog.get_logger()

Device = Literal["cpu", "cuda"]


class ModelSettings(Section):
    bundle: Annotated[str, AfterValidator(refuse_secrets)] = DEFAULT
    """A shipped model's name, or the folder or [URL](training.md#bundles) of a bundle."""
    runtime: Literal["auto", "reference"] = "auto"
    """`auto` is the compiled path for the device. `reference` is eager fp32 PyTorch."""
    cache_mb: int = Field(256, ge=0)
    """Memory for the features of recent images and texts, on the model's device. 0 turns the cache off."""


def best_device() -> Device:
    try:
        ctypes.CDLL("libcuda.so.1")  # With no driver, spare the seconds that it takes to ask PyTorch.
    except OSError:
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def load_scorer(settings: ModelSettings, device: Device, threads: int) -> Scorer:
    bundle = Bundle.open(settings.bundle)
    tokenise = tokeniser(bundle.manifest.network)
    for runtime in _candidates(bundle, settings, device, threads):
        if (error := self_test(runtime, tokenise, bundle.manifest)) <= TOLERANCE:
            return Scorer(bundle, runtime, tokenise, settings.cache_mb << 20)
        log.warning("runtime failed the self-test", runtime=runtime.name, error=round(error, 4))
        del runtime  # Before the next one takes its memory.
    raise HoaxwatchError(
        f"{bundle.id} fails its self-test. If it does with `--runtime reference` too, its encoders are not "
        "those it was trained with"
    )


def _candidates(bundle: Bundle, settings: ModelSettings, device: Device, threads: int) -> Iterator[Runtime]:
    if settings.runtime == "auto":
        yield from (each.load() for each in allowed_runtimes(bundle, threads, device))
    if settings.runtime == "reference" or device == "cuda":
        import torch

        from model.runtimes.reference import ReferenceRuntime

        torch.set_num_threads(threads)
        yield ReferenceRuntime(bundle.network(), device)


class Option(NamedTuple):
    name: str
    int8: Sequence[Modality]
    load: Callable[[], Runtime]


def fast_runtimes(bundle: Bundle, threads: int, devices: Container[str]) -> Iterator[Option]:
    """All that the bundle can have on these devices, fastest first."""
    if "cuda" in devices:
        from model.runtimes.cuda import CudaRuntime

        example = bundle.manifest.network.example()
        yield Option(CudaRuntime.name, (), lambda: CudaRuntime(bundle.network(), example))
    if "cpu" in devices:
        from model.runtimes import cpu

        def option(precision: cpu.Precision, int8: Sequence[Modality]) -> Option:
            name = f"openvino-int8-{precision}" if int8 else f"openvino-{precision}"
            return Option(
                name, int8, lambda: cpu.CpuRuntime(name, compiled_graphs(bundle, int8), precision, threads)
            )

        tuned = bundle.manifest.tuning.int8 if bundle.manifest.tuning and cpu.has_fast_int8() else []
        for precision in cpu.precisions():
            if int8 := [each for each in tuned if each in cpu.IN_INT8[precision]]:
                yield option(precision, int8)
            yield option(precision, ())


def allowed_runtimes(bundle: Bundle, threads: int, device: Device) -> Iterator[Option]:
    """None that failed on real posts. Int8 must have passed there, as the self-test is too small for it."""
    tuning = bundle.manifest.tuning
    for option in fast_runtimes(bundle, threads, [device]):
        holds = tuning.holds(option.name) if tuning else None
        if holds or (holds is None and not option.int8):
            yield option


def compiled_graphs(bundle: Bundle, int8: Sequence[Modality] = ()) -> Path:
    """The folder of the bundle's OpenVINO graphs, made on first use."""

    def compile_into(folder: Path) -> None:
        bundle.manifest.network.fetch_encoders()
        compile_apart(bundle.id, "model.runtimes.export", str(bundle.folder), folder, *int8)

    return cached_folder(f"compiled/{_compilation_key(bundle, int8)}", compile_into)


def _compilation_key(bundle: Bundle, int8: Sequence[Modality]) -> str:
    """Changes with all that shapes the graphs: weights, sizes, encoders, our code and OpenVINO's."""
    manifest, here = bundle.manifest, Path(__file__).parent
    sources = [
        *sorted(here.with_name("networks").glob("*.py")),
        *(here / name for name in ["export.py", "unpadded.py", *["int8.py", "resnet.py"] * bool(int8)]),
        here.with_name("tokens.py"),
    ]
    folders = [Path(each.name) for each in manifest.network.encoders.values() if each.is_folder]
    parts = [
        [manifest.checksums, *int8] if int8 else manifest.weights_sha256,
        manifest.network.model_dump_json(),
        importlib.metadata.version("openvino"),
        [source.read_bytes() for source in sources],
        [file.stat().st_mtime_ns for folder in folders for file in sorted(folder.glob("*.safetensors"))],
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
