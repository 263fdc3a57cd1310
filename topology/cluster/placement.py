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


def place(nodes: Sequence[Mapping[str, float]], settings: DetectorSettings) -> Placement:
    """`nodes` holds each machine's resources, as Ray names them."""
    on_gpus = settings.gpus > 0 and any(node.get("GPU") for node in nodes)
    hosts = [node for node in nodes if node.get("GPU" if on_gpus else "CPU")] or [{"CPU": 1}]
    # A share of a GPU cannot straddle two of them.
    seats = [int(node["GPU"]) * int(1 / settings.gpus + 1e-9) if on_gpus else 1 for node in hosts]
    detectors = min(max(sum(seats), settings.min), settings.max or sys.maxsize)
    if not on_gpus:
        seats = [math.ceil(detectors / len(hosts))] * len(hosts)
    cores = min(node.get("CPU", 0) / min(count, detectors) for node, count in zip(hosts, seats, strict=True))
    # Ray takes whole cores, or a fraction of one.
    cpus = math.floor(cores) if cores >= 1 else math.floor(cores * 100) / 100
    return Placement(detectors, settings.gpus if on_gpus else 0, cpus)
