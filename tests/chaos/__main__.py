"""Usage: python -m tests.chaos [--seed N] [--events N] [--faults N]"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from tests import made_up, tiny_models
from tests.chaos.run import run_chaos
from tests.chaos.world import World

parser = argparse.ArgumentParser(description="Throw faults at the service, and check what it made of them.")
for name, default in {"--seed": 1, "--events": 150_000, "--faults": 100}.items():
    parser.add_argument(name, type=int, default=default)
arguments = parser.parse_args()

folder = Path(tempfile.mkdtemp(prefix="hoaxwatch-chaos-"))
print(f"Logs and data are in {folder}, which is kept if the run fails.", flush=True)
config, labelled = tiny_models.mfcan(folder), made_up.labelled_posts(folder, images=120)
with tiny_models.bundle(config, labelled, folder / "tiny") as bundle:
    findings, events = run_chaos(World(folder, bundle), **vars(arguments))
counts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in findings.counts().items())
print(f"{events:,} events, {arguments.faults} faults: {counts}")
if not findings.clean:
    sys.exit(str(findings)[:5000])
shutil.rmtree(folder)
