"""Follows the verdicts topic, and prints each change to a post's standing verdict.

Usage: python consume_verdicts.py [HOST:PORT [TOPIC]]
"""

import json
import sys

from kafka import KafkaConsumer


def main(servers="127.0.0.1:9092", topic="hoaxwatch.verdicts"):
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=servers,
        auto_offset_reset="earliest",
        isolation_level="read_committed",  # Otherwise aborted transactions show up as double verdicts.
    )
    ranks = {}  # Withdrawn posts stay in here, so that a late, older verdict cannot bring them back.
    for record in consumer:
        verdict = json.loads(record.value)
        post, rank = verdict["post_id"], (verdict["version"], verdict["revision"])
        if post not in ranks or rank > ranks[post]:
            ranks[post] = rank
            print(json.dumps([post, verdict["verdict"], verdict["p_fake"]]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
