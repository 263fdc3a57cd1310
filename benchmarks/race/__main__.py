"""Times hoaxwatch beside its peers, and writes results.json and the tables of docs/performance.md.

Usage: python -m benchmarks.race DATA [PART ...]

DATA has the folders `mediaeval` and `weibo-mfan`. A PART is the start of a name in results.json, such as
`race/mfcan-compact` or `overhead`. The results of the other parts are kept.
"""

import json
import sys
from functools import partial
from pathlib import Path

from benchmarks.race import commands, page, peers, service, steps, track
from model.runtimes.cpu import precisions

PARTS = {
    **{
        f"race/{model}/{precision}": partial(peers.race, model=model, precision=precision)
        for model in page.MODELS
        for precision in precisions()
    },
    "overhead": service.overhead,
    "scaling": service.scaling,
    **{
        f"{part.__name__}/{model}": partial(part, model=model)
        for part in (steps.steps, commands.score, commands.replay, commands.train)
        for model in page.MODELS
    },
}


def main(data, *starts):
    if not (chosen := [name for name in PARTS if name.startswith(starts or "")]):
        sys.exit(f"no such part: choose from {', '.join(PARTS)}")
    if missing := [name for name in commands.TESTS.values() if not Path(data, name).is_file()]:
        sys.exit(f"{data} lacks {' and '.join(missing)}: see docs/performance.md")
    results = json.loads(page.RESULTS.read_text()) if page.RESULTS.exists() else {}
    with track.opened(Path(data).resolve()) as shared:
        for name in chosen:
            print(name, flush=True)
            results[name] = PARTS[name](shared)
            page.RESULTS.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")
    page.PAGE.write_text(page.filled())


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
