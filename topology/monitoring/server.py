"""Serves /metrics, /healthz and /readyz."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate
from socket import AF_INET, AF_INET6
from typing import Protocol

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client import Metric as Family
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from model.errors import HoaxwatchError
from topology.settings import MonitoringSettings
from workers.metrics import Metric, Readings, by_bucket

PREFIX = "hoaxwatch_"


class Watched(Protocol):
    """Its methods are called on other threads, and must not block."""

    def readings(self) -> Readings: ...

    def why_stuck(self) -> str | None:
        """What a restart may mend."""

    def why_unready(self) -> str | None:
        """What keeps it from doing its job now."""


class Exposition:
    def __init__(self, metrics: Sequence[Metric], watched: Watched) -> None:
        self._metrics, self._watched = metrics, watched

    def collect(self) -> list[Family]:
        readings = self._watched.readings()
        return [_family(metric, readings) for metric in self._metrics]


def _family(metric: Metric, readings: Readings) -> Family:
    name, labels = PREFIX + metric.name, [metric.label] if metric.label else []
    if metric.kind == "histogram":
        bounds = [*(str(float(each)) for each in metric.buckets), "+Inf"]
        buckets = list(zip(bounds, accumulate(by_bucket(metric, readings)), strict=True))
        return HistogramMetricFamily(name, metric.meaning, buckets, readings.get((metric.name, "sum"), 0))
    is_counter = metric.kind == "counter"
    family = (CounterMetricFamily if is_counter else GaugeMetricFamily)(name, metric.meaning, labels=labels)
    zeros = dict.fromkeys(metric.values or [""] * is_counter, 0.0)
    found = {value: amount for (each, value), amount in readings.items() if each == metric.name}
    for value, amount in (zeros | found).items():
        family.add_metric([value] * len(labels), amount)
    return family


@contextmanager
def monitored(settings: MonitoringSettings, metrics: Sequence[Metric], watched: Watched) -> Iterator[None]:
    if settings.port is None:
        yield
        return
    probes = {"/healthz": watched.why_stuck, "/readyz": watched.why_unready}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self.answer(200, generate_latest(Exposition(metrics, watched)), CONTENT_TYPE_LATEST)
            elif path in probes:
                problem = probes[path]()
                self.answer(503 if problem else 200, f"{problem or 'ok'}\n".encode())
            else:
                self.answer(404, b"try /metrics, /healthz or /readyz\n")

        def answer(self, status: int, body: bytes, kind: str = "text/plain; charset=utf-8") -> None:
            self.send_response_only(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Probes come every few seconds."""

    class Server(ThreadingHTTPServer):
        address_family = AF_INET6 if ":" in settings.host else AF_INET

    try:
        server = Server((settings.host, settings.port), Handler)
    except OSError as error:
        raise HoaxwatchError(f"cannot listen on monitoring.port {settings.port}: {error.strerror}") from error
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
