"""The tables of docs/performance.md, each of which follows a comment with its function's name."""

import json
import re
from pathlib import Path
from statistics import median

RESULTS = Path(__file__).with_name("results.json")
PAGE = Path(__file__).parents[2] / "docs/performance.md"
MODELS = ("mfcan-compact", "fndb-siglip")
OURS, PEERS = "hoaxwatch", ("Quix Streams", "Ray Serve")
WORKLOADS = {
    "distinct": "**all distinct**",
    "mediaeval": "MediaEval in order",
    "weibo": "Weibo",
    "large photos": "large photos",
    "text only": "text only",
}
STEPS = {
    "hash": "hashing the image",
    "decode": "decoding it",
    "fingerprint": "its fingerprint",
    "tokenise": "tokenising",
    "image": "the image's branch",
    "text": "the text's branch",
    "joint": "the joint branch",
}


def raced(results):
    """The title and the results of each race."""
    for name, found in sorted(results.items(), reverse=True):
        if name.startswith("race/"):
            _, model, precision = name.split("/")
            yield f"`{model}`" + ", peers in bf16" * (precision == "bf16"), found


def races(results):
    yield "model", "posts a second", OURS, *PEERS, "times the faster peer"
    for model, found in raced(results):
        for workload, title in WORKLOADS.items():
            ours, *others = (median(found["posts_per_s"][workload][name]) for name in (OURS, *PEERS))
            yield model, title, *(f"{each:.1f}" for each in (ours, *others)), f"{ours / max(others):.2f}"


def latency(results):
    yield "model", "the faster peer", "posts a second", "ours: p50, p99", "the peer's", "share of its p99"
    for model, race in raced(results):
        found = race["latency"]
        ours, theirs = found[OURS], found[found["peer"]]
        times = ("{:.0f}, {:.0f} ms".format(*each) for each in (ours, theirs))
        yield model, found["peer"], found["posts_per_s"], *times, f"{ours[1] / theirs[1]:.2f}"


def parity(results):
    yield (
        "model",
        "test set",
        "runtime",
        "mean change of `p_fake`",
        "same side",
        "change of accuracy",
        "same verdict",
    )
    for model in MODELS:
        for name, found in results[f"score/{model}"].items():
            if "same_side" in found:
                cells = "{mean_change:.4f} {same_side:.1%} {accuracy_change:+.4f} {same_verdict:.1%}"
                yield f"`{model}`", name, f"`{found['runtime']}`", *cells.format(**found).split()


def steps(results):
    yield "ms for a post", *(title for model in MODELS for title in (f"`{model}`", "at the limit"))
    found = [results[f"steps/{model}"] for model in MODELS]
    for step, title in STEPS.items():
        yield title, *(cell for each in found for cell in (each["ms"][step], each["limit_ms"].get(step, "")))
    yield "in all", *(f"{sum(each[key].values()):.1f}" for each in found for key in ("ms", "limit_ms"))
    for precision in found[0]["giga_operations_per_s"]:
        rates = (each["giga_operations_per_s"][precision] for each in found)
        yield f"G operations a second in {precision}", *(cell for rate in rates for cell in ("", rate))


def overhead(results):
    titles = "the detector", "the indexer", "all our processes", "**without the network**"
    yield "ms of CPU for a post", *titles, "posts a second"
    for name, found in results["overhead"].items():
        costs = found["detector"], found["indexer"], found["all"], found["all"] - found["network"]
        yield name, *(f"{each:.2f}" for each in costs), f"{found['posts_per_s']:,.0f}"


def scaling(results):
    yield "", "one core", "two cores", "times"
    titles = {"detectors": "posts a second, with a detector on each", "convolution": "the machine's limit"}
    for name, title in titles.items():
        one, two = (median(results["scaling"][name][count]) for count in "12")
        yield title, f"{one:.1f}", f"{two:.1f}", f"{two / one:.2f}"


def commands(results):
    yield "", *(f"`{model}`" for model in MODELS)
    rows = {
        "`score`, one post": ("score", "{one post[seconds]} s"),
        "`score`, MediaEval's test set": (
            "score",
            "{MediaEval[seconds]} s, {MediaEval[posts_per_s]} posts/s",
        ),
        "the same with `--runtime reference`": ("score", "{MediaEval[reference_posts_per_s]} posts/s"),
        "`score`, Weibo-MFAN's test set": (
            "score",
            "{Weibo-MFAN[seconds]} s, {Weibo-MFAN[posts_per_s]} posts/s",
        ),
        "that with `--runtime reference`": ("score", "{Weibo-MFAN[reference_posts_per_s]} posts/s"),
        "`replay`, MediaEval's test set, to the report": ("replay", "{seconds} s, {posts_per_s} posts/s"),
        "`train`, MediaEval's training set, nothing cached": ("train", "{seconds:.0f} s"),
    }
    for title, (part, cell) in rows.items():
        found = [results.get(f"{part}/{model}") for model in MODELS]
        yield title, *(cell.format(**each) if each else "not measured" for each in found)


def filled():
    results = json.loads(RESULTS.read_text())

    def table(mark):
        titles, *rows = globals()[mark[1]](results)
        lines = [f"| {' | '.join(map(str, row))} |\n" for row in (titles, *rows)]
        return "".join([f"<!-- table: {mark[1]} -->\n", lines[0], "|---" * len(titles) + "|\n", *lines[1:]])

    return re.sub(r"<!-- table: (\w+) -->\n(?:\|.*\n)*", table, PAGE.read_text())
