"""The keys that hoaxwatch keeps in Redis."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from workers.events import Verdict
from workers.view.settings import RedisSettings

Position = dict[str, int]
"""The next offset to index, for each partition of the verdicts topic."""


class Store:
    """Every method blocks, and raises RedisError when the server is away."""

    def __init__(self, settings: RedisSettings) -> None:
        self._settings = settings
        self._redis = redis.Redis.from_url(
            settings.url.get_secret_value(),
            **settings.connection(),
            decode_responses=True,
            socket_timeout=5,
            socket_connect_timeout=2,
            retry=Retry(NoBackoff(), 0),  # Callers retry, after looking at what Redis now holds.
        )

    def _key(self, *parts: str) -> str:
        return ":".join((self._settings.prefix, *parts))

    def count(self, post_ids: Sequence[str]) -> int:
        """How many of these posts have a verdict."""
        return int(self._redis.exists(*(self._key("verdict", each) for each in post_ids))) if post_ids else 0

    def verdicts(self, post_ids: Sequence[str]) -> list[Verdict | None]:
        stored = self._redis.mget([self._key("verdict", each) for each in post_ids]) if post_ids else []
        return [Verdict.model_validate_json(text) if text else None for text in stored]

    def latest_changes(self, after: str, most: int) -> tuple[str, list[Verdict]]:
        """The id of the stream's last entry, and the last few of those `after` an id, oldest first."""
        entries: Any = self._redis.xrevrange(self._key("verdicts"), min=f"({after}", count=most)
        changes = [Verdict.model_validate_json(fields["json"]) for _, fields in reversed(entries)]
        return entries[0][0] if entries else after, changes

    def position(self) -> Position:
        stored = self._redis.hgetall(self._key("position"))
        return {str(partition): int(offset) for partition, offset in stored.items()}

    def apply(
        self, verdicts: Sequence[tuple[Verdict, bytes]], before: Position, moved: Mapping[str, int]
    ) -> bool:
        """Store those of the (verdict, its JSON) that win, and move the position, all or nothing.

        False if the position was not `before`: Redis was emptied, or another indexer got there first.
        """
        with self._redis.pipeline() as changes:
            changes.watch(self._key("position"))
            if self.position() != before:
                return False
            ranks = self._ranks({verdict.post_id for verdict, _ in verdicts})
            changes.multi()
            for verdict, text in verdicts:
                if verdict.post_id not in ranks or verdict.rank > ranks[verdict.post_id]:
                    self._write(changes, verdict, text, is_new=verdict.post_id not in ranks)
                    ranks[verdict.post_id] = verdict.rank
            changes.hset(self._key("position"), mapping=dict(moved.items()))
            try:
                changes.execute()
            except redis.WatchError:
                return False
        return True

    def _ranks(self, post_ids: set[str]) -> dict[str, tuple[str, int]]:
        keys = [self._key(kind, post_id) for post_id in post_ids for kind in ("verdict", "withdrawn")]
        stored = (
            [Verdict.model_validate_json(text) for text in self._redis.mget(keys) if text] if keys else []
        )
        return {verdict.post_id: verdict.rank for verdict in stored}

    def _write(self, changes: redis.client.Pipeline, verdict: Verdict, text: bytes, *, is_new: bool) -> None:
        # A withdrawal is remembered, so that an earlier version that arrives late cannot revive the post.
        kind, other = ("withdrawn", "verdict") if verdict.verdict == "withdrawn" else ("verdict", "withdrawn")
        # From now, however old: in a refill, the version that it beat may not have expired yet.
        since = datetime.now(UTC) if kind == "withdrawn" else verdict.scored_at
        expiry = since + timedelta(days=self._settings.ttl_days)
        changes.set(self._key(kind, verdict.post_id), text, pxat=expiry)
        if not is_new:
            changes.delete(self._key(other, verdict.post_id))
        changes.xadd(
            self._key("verdicts"),
            {"post_id": verdict.post_id, "json": text},
            maxlen=self._settings.stream_length,
        )

    def refusals(self) -> list[str]:
        """What the server says to each command that we need and may not use. None of them is run."""
        verdict, withdrawn = self._key("verdict", "0"), self._key("withdrawn", "0")
        position, status = self._key("position"), self._key("status")
        needed = [
            ("MGET", verdict, withdrawn),
            *(("SET", key, "") for key in (verdict, withdrawn, status)),
            ("DEL", verdict, withdrawn, status),
            ("XADD", self._key("verdicts"), "*", "json", ""),
            ("HGETALL", position),
            ("HSET", position, "0", "0"),
            ("GET", status),
        ]
        refusals = []
        # Inside MULTI the server checks each command and only queues it. Hanging up drops the queue.
        connection = self._redis.connection_pool.get_connection()
        try:
            for command in [("WATCH", position), ("MULTI",), *needed]:
                connection.send_command(*command)
                try:
                    connection.read_response()
                except redis.ResponseError as error:
                    refusals.append(f"{command[0]}: {error}")
                    if command == ("MULTI",):
                        break
        finally:
            connection.disconnect()
            self._redis.connection_pool.release(connection)
        return refusals

    def status(self) -> str | bytes | None:
        return self._redis.get(self._key("status"))

    def set_status(self, snapshot: str, lifetime_s: int) -> None:
        self._redis.set(self._key("status"), snapshot, ex=lifetime_s)

    def clear_status(self) -> None:
        self._redis.delete(self._key("status"))
