"""`status`: the supervisor's snapshot, for people."""

from redis import RedisError
from rich.console import Console
from rich.table import Table

from model.errors import HoaxwatchError
from topology.service.status import Status
from topology.settings import Settings
from workers.view.store import Store


def show_status(settings: Settings, *, as_json: bool) -> None:
    try:
        snapshot = Store(settings.redis).status()
    except RedisError as error:
        raise HoaxwatchError(
            f"cannot read the status from Redis at {settings.redis.address}: {error}"
        ) from error
    if snapshot is None:
        raise HoaxwatchError(
            f"no service is reporting to Redis at {settings.redis.address}: start `hoaxwatch run`"
        )
    status = Status.model_validate_json(snapshot)
    if as_json:
        print(status.model_dump_json(indent=2))
        return

    console, scaling, rollout = Console(markup=False, highlight=False), status.scaling, status.rollout
    console.print(
        f"{status.group}: {status.posts_per_s:,} posts/s, "
        f"lag {_known(status.lag)} ({_known(status.lag_s)} s), "
        f"indexer lag {_known(status.indexer.lag)}, bottleneck: {status.bottleneck}\n"
        f"Detectors wanted: {scaling.wanted} of at most {scaling.most} ({scaling.why})\n"
    )
    if rollout.state != "done":
        console.print(f"The model {rollout.model} is {rollout.state}. {rollout.why or ''}\n", style="yellow")
    if status.expired:
        console.print(f"Retention took {status.expired:,} posts before they were read.\n", style="red")
    table = Table(
        "#", "state", "pid", "device", "runtime", "partitions", "posts/s", "MB", box=None, pad_edge=False
    )
    for each in status.detectors:
        cells = (
            each.slot,
            each.state,
            each.pid,
            each.device,
            each.runtime,
            " ".join(map(str, each.partitions)),
        )
        table.add_row(
            *("-" if cell is None else str(cell) for cell in (*cells, each.posts_per_s, each.memory_mb))
        )
    console.print(table)
    for each in status.detectors:
        if each.stage_ms:
            stages = ", ".join(f"{stage} {ms:,.0f}" for stage, ms in each.stage_ms.items())
            console.print(f"\n#{each.slot} ms a post: {stages}; batches of {each.batch_size}")


def _known(count: float | None) -> str:
    return "unknown" if count is None else f"{count:,}"
