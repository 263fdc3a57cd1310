"""Judges a run from the topics and Redis alone. It uses no product code, and trusts no `version`."""

import json
from collections import Counter
from dataclasses import dataclass, field, fields
from datetime import datetime


@dataclass
class Findings:
    lost: list = field(default_factory=list)
    doubled: list = field(default_factory=list)
    misjudged: list = field(default_factory=list)
    """Healthy posts that were dead-lettered, bad ones that were not, and outcomes of no event."""
    wrong_in_redis: list = field(default_factory=list)

    def counts(self):
        return {each.name: len(getattr(self, each.name)) for each in fields(self)}

    @property
    def clean(self):
        return not any(self.counts().values())


def place(record):
    return record.topic, record.partition, record.offset


def source(verdict):
    return verdict["source"]["topic"], verdict["source"]["partition"], verdict["source"]["offset"]


def check(posts, rescores, verdicts, letters, stored):
    """The first four are Kafka records. `stored` is Redis's verdict for each post id.

    Each post's `expect` header says what must become of it: `verdict`, `withdrawn` or a dead letter's reason.
    """
    findings = Findings()
    verdicts = [json.loads(record.value) for record in verdicts]
    expected = {place(record): dict(record.headers)["expect"].decode() for record in posts}

    outcomes = [
        (source(verdict), "withdrawn" if verdict["verdict"] == "withdrawn" else "verdict")
        for verdict in verdicts
        if verdict["cause"] != "rescore"
    ]
    for letter in letters:
        notes = {name.removeprefix("hoaxwatch."): data.decode() for name, data in letter.headers}
        outcomes.append(((notes["topic"], int(notes["partition"]), int(notes["offset"])), notes["reason"]))
    findings.misjudged = [(where, got) for where, got in outcomes if expected.get(where) != got]

    # A request to score again is owed exactly one verdict too.
    requests = [json.loads(record.value) for record in rescores]
    owed = Counter([*expected, *((*source(each), each["revision"] + 1) for each in requests)])
    again = [(*source(each), each["revision"]) for each in verdicts if each["cause"] == "rescore"]
    given = Counter([*(where for where, _ in outcomes), *again])
    findings.lost, findings.doubled = list((owed - given).elements()), list((given - owed).elements())

    latest = _latest_events(
        [record for record in posts if expected[place(record)] in ("verdict", "withdrawn")]
    )
    by_source = {}
    for verdict in sorted(verdicts, key=lambda each: each["revision"]):
        by_source.setdefault(source(verdict), []).append(verdict)
    for post_id in latest.keys() | stored.keys():
        theirs = by_source.get(latest.get(post_id), [])
        winners = [each for each in theirs if each["revision"] == theirs[-1]["revision"]]
        if stored.get(post_id) not in (
            [each for each in winners if each["verdict"] != "withdrawn"] or [None]
        ):
            findings.wrong_in_redis.append(post_id)
    return findings


def _latest_events(records):
    """Where each post's last version is, by the rule in docs/posts.md."""

    def read(record):
        post = json.loads(record.value) if record.value else {"id": record.key.decode()}
        updated = "updated_at" in post and datetime.fromisoformat(post["updated_at"]).timestamp() * 1000
        return updated or record.timestamp, place(record), str(post["id"])

    return {post_id: where for _, where, post_id in sorted(map(read, records))}
