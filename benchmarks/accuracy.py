"""Trains the models and the ablations of docs/models.md, and prints their tables.

Usage: python -m benchmarks.accuracy mediaeval|weibo-mfan|weibo-mfan-folds|weibo-jin DATA OUT [ROW ...]

DATA holds train.jsonl and test.jsonl. Each run is a `hoaxwatch train`, with its bundle in OUT. Finished
runs are kept, so the command can be repeated, or shared between processes by naming ROWs.
"""

import functools
import statistics
import sys
from pathlib import Path

from model.bundle import MANIFEST, Bundle
from model.presets import VARIANTS
from model.training.train import Posts, train
from topology.cli.train import chosen_preset, session
from topology.logs import configure_logs
from topology.settings import Settings
from workers.posts.reader import PostFile

CHINESE = ["text_encoder=google-bert/bert-base-chinese", "max_tokens=200"]
FIXED_FILTERS, NO_CUES = "warm_up_steps=0", "cues=null"
FIGURES = ("accuracy", "auc", "caught", "false_alarms", "uncertain")


def rows(dataset):
    """By name: the model, its changes, and the number of seeds."""
    if dataset == "weibo-mfan-folds":
        return {"ni": ("fndb-siglip:ni", [NO_CUES], 5)}
    if dataset == "weibo-jin":
        return {"ot": ("fndb-siglip:ot", [], 3)}
    alone = {"paper-size": ("mfcan", [], 1)} if dataset == "mediaeval" else {}
    return alone | {
        "fndb-siglip": ("fndb-siglip", [], 5),
        "mfcan-compact": ("mfcan-compact", [], 5),
        "no-cues": ("fndb-siglip", [NO_CUES], 3),
        **{name: (f"fndb-siglip:{name}", [NO_CUES], 3) for name in VARIANTS["fndb"]},
        **{name: (f"mfcan-compact:{name}", [FIXED_FILTERS], 3) for name in VARIANTS["mfcan"]},
    }


def mean_and_spread(estimates):
    values = [estimate.value for estimate in estimates]
    return f"{statistics.mean(values):.3f}" + (
        f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else ""
    )


def line(name, manifests):
    tests = [manifest.test.results for manifest in manifests]
    held_out = [next(iter(manifest.validation.results.values())).auc for manifest in manifests]
    means = [mean_and_spread([getattr(test, figure) for test in tests]) for figure in FIGURES]
    cells = [name, len(tests), mean_and_spread(held_out), *means, tests[0].accuracy, tests[0].auc]
    return f"| {' | '.join(map(str, cells))} |"


def main(dataset, data, out, *chosen):
    settings = Settings(log={"level": "error"})
    configure_logs(settings.log)
    files = {"posts": "train", "test": "test"} | (
        {"validation": "validation"} if dataset == "weibo-mfan" else {}
    )
    print(f"| row | seeds | held-out AUC | {' | '.join(FIGURES)} | accuracy, seed 0 | AUC, seed 0 |")
    with session(settings, archive=None) as work:
        read = functools.cache(lambda file, size: work.read([PostFile(Path(data, f"{file}.jsonl"))], size))

        def posts_for(role, size):
            posts = read(files[role], size)
            if role == "posts" and dataset == "weibo-mfan-folds":
                return Posts("train and validation", [*posts.examples, *read("validation", size).examples])
            return posts

        def run(model, changes, seed, folder):
            if (folder / MANIFEST).exists():
                return Bundle.open(str(folder))
            preset = chosen_preset(model, changes + (CHINESE if dataset != "mediaeval" else []), seed=seed)
            posts = {role: posts_for(role, preset.network.image_size) for role in files}
            return train(preset=preset, out=folder, shop=work.shop, **posts)

        for name in chosen or rows(dataset):
            model, changes, seeds = rows(dataset)[name]
            bundles = [run(model, changes, seed, Path(out, f"{name}-{seed}")) for seed in range(seeds)]
            print(line(name, [bundle.manifest for bundle in bundles]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 3 else sys.exit(__doc__)
