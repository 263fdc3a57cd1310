"""What goes wrong inside a detector: on certain words in a post, or on a file in CHAOS_SWITCHES."""

import os
import random
import signal
import threading
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

from kafka import KafkaProducer

from model.errors import HoaxwatchError
from model.scorer import Scorer
from workers.streams.ledger import PREFIX, Ledger

CURSES = ("crashes-the-decoder", "crashes-the-model", "hangs-the-model", "fails-the-model")


def switch(name):
    return Path(os.environ["CHAOS_SWITCHES"], name)


def take(name):
    """A switch that works once, in one process. Gives its content, or None."""
    try:
        return switch(name).rename(switch(f"{name}.taken")).read_text()
    except FileNotFoundError:
        return None


def crash():
    os.kill(os.getpid(), signal.SIGKILL)  # As sudden as a segmentation fault, and leaves no core file.


def wrap(owner, name):
    def decorate(wrapper):
        real = getattr(owner, name)
        setattr(owner, name, lambda *arguments, **options: wrapper(real, *arguments, **options))

    return decorate


def install():
    @wrap(Scorer, "__init__")
    def _(load, *arguments):
        if switch("cannot-load").exists():
            raise HoaxwatchError("not on this machine")
        load(*arguments)

    @wrap(Scorer, "prepare")
    def _(prepare, scorer, text, *picture):
        prepared = prepare(scorer, text, *picture)
        if text not in CURSES or switch("cured").exists():
            return prepared
        if text == "crashes-the-decoder":
            crash()
        return replace(prepared, text=replace(prepared.text, key=text))

    @wrap(Scorer, "score")
    def _(score, scorer, batch):
        curses = {post.text.key for post in batch if post.text}
        if "crashes-the-model" in curses or switch("broken").exists() or scorer.model.startswith("lethal@"):
            crash()
        if "hangs-the-model" in curses or take("hang") is not None:
            threading.Event().wait()
        if "fails-the-model" in curses:
            raise ValueError("cursed")
        if len(batch) > 2 and take("out-of-memory") is not None:
            raise MemoryError
        if switch("slow").exists():  # Like a GPU: it takes its time, and no core.
            time.sleep(float(switch("slow").read_text()) * len(batch))
        return score(scorer, batch)

    @wrap(KafkaProducer, "commit_transaction")
    def _(commit, producer):
        if vars(producer).pop("has_records", False):
            if take("die-in-transaction") is not None:
                crash()
            for pid in (take("kill-in-commit") or "").split():
                threading.Timer(random.uniform(0, 0.005), os.kill, (int(pid), signal.SIGKILL)).start()
        return commit(producer)

    @wrap(KafkaProducer, "send")
    def _(send, producer, *record):
        producer.has_records = True
        if switch("no-transactions").exists():
            sent = send(plain_producer(*producer.config["bootstrap_servers"]), *record)
            sent.get()
            return sent
        return send(producer, *record)

    @wrap(Ledger, "checkpoint")
    def _(checkpoint, ledger):
        return (ledger.high, PREFIX) if no_ledger else checkpoint(ledger)

    no_ledger = switch("no-ledger").exists()


@cache
def plain_producer(*servers):
    return KafkaProducer(bootstrap_servers=list(servers))
