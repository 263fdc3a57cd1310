"""Python imports this from PYTHONPATH. It sabotages Ray's workers, so the product needs no hooks."""

import sys

if len(sys.orig_argv) > 1 and sys.orig_argv[1].endswith("default_worker.py"):
    from tests.chaos.sabotage import install

    install()
