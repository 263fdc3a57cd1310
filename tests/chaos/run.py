"""A seeded run. The seed fixes the events and the order of the faults; timing is the machine's."""

import random
import time

from tests.chaos.faults import FAULTS, rescore

RESCORE_EVERY = 10


def schedule(rng, count):
    """Every kind once, before any comes again."""
    rounds = (rng.sample(FAULTS, len(FAULTS)) for _ in range(0, count, len(FAULTS)))
    return [fault for each in rounds for fault in each][:count]


def run_chaos(world, seed, events, faults):
    """Gives the checker's findings, and the number of events."""
    rng, start = random.Random(seed), time.monotonic()
    with world.running(seed):
        for number, fault in enumerate(schedule(rng, faults), 1):
            world.traffic.more(-(-events // faults))
            time.sleep(rng.uniform(0, 1))
            print(
                f"{time.monotonic() - start:6.0f} s  {number:3}  {fault.__name__.replace('_', ' ')}",
                flush=True,
            )
            fault(world, rng)
            if rng.random() < 0.7:  # Otherwise the next one strikes during the recovery.
                world.until_settled()
            if number % RESCORE_EVERY == 0 or number == faults:
                world.until_settled()
                rescore(world)
        return world.findings()
