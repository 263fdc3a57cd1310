"""Logging: structlog to standard error, as JSON or readable."""

import logging
import sys
from typing import Any

import structlog

from topology.settings import LogSettings


def resolved(settings: LogSettings) -> LogSettings:
    """With `auto` decided here, for actors, whose own standard error is never the terminal."""
    if settings.format != "auto":
        return settings
    return LogSettings(level=settings.level, format="console" if sys.stderr.isatty() else "json")


def configure_logs(settings: LogSettings) -> None:
    render: list[Any]
    if resolved(settings).format == "json":
        stamp = structlog.processors.TimeStamper("iso")
        render = [stamp, structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    else:
        stamp = structlog.processors.TimeStamper("%H:%M:%S", utc=False)
        plain = structlog.dev.plain_traceback  # The rich one prints local variables, secrets among them.
        render = [stamp, structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), exception_formatter=plain)]
    structlog.configure(
        processors=[structlog.contextvars.merge_contextvars, structlog.processors.add_log_level, *render],
        wrapper_class=structlog.make_filtering_bound_logger(settings.level),
        # Looked up for each line, as a progress bar stands in for the stream while it is shown.
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    # The Hub's client urges a token on everyone. Its real failures come as exceptions.
    logging.getLogger("huggingface_hub.utils._http").setLevel(logging.ERROR)
