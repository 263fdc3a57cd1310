"""How many detectors a cluster gets, and what each one asks Ray for."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from topology.settings import DetectorSettings


@dataclass(frozen=True)
class Placement:
    detectors: int
    gpus: float
    cpus: float

    @property
    def threads(self) -> int:
        return max(int(self.cpus), 1)


def place(
    nodes: Sequence[Mapping[str, float]], settings: DetectorSettings, *, grows: bool = False
) -> Placement:
    """`nodes` holds each machine's resources, as Ray names them. If it `grows`, room is left for the most."""
    on_gpus = settings.gpus > 0 and (settings.cpus is not None or any(node.get("GPU") for node in nodes))
    hosts = [node for node in nodes if node.get("GPU" if on_gpus else "CPU")]
    # A share of a GPU cannot straddle two of them.
    seats = [int(node["GPU"]) * int(1 / settings.gpus + 1e-9) if on_gpus else 1 for node in hosts]
    if settings.cpus:
        fitting = [int(node.get("CPU", 0) / settings.cpus + 1e-9) for node in hosts]
        seats = list(map(min, seats, fitting, strict=True)) if on_gpus else fitting
    detectors = min(max(sum(seats), settings.min, 1), settings.max or sys.maxsize)
    if settings.cpus:
        return Placement(detectors, settings.gpus if on_gpus else 0, settings.cpus)

    hosts, most = hosts or [{"CPU": 1}], (grows and settings.max) or detectors
    if not on_gpus:
        seats = [math.ceil(most / len(hosts))] * len(hosts)
    cores = min(node.get("CPU", 0) / min(count, most) for node, count in zip(hosts, seats, strict=True))
    # Ray takes whole cores, or a fraction of one.
    cpus = math.floor(cores) if cores >= 1 else math.floor(cores * 100) / 100
    return Placement(detectors, settings.gpus if on_gpus else 0, cpus)
