"""Redraw the plots of docs/accuracy.md and print its tables: `python -m benchmarks.accuracy`.

Every trial is seeded, so the figures are the same on every machine. Needs the `bench` extra.
"""

import sys
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import sketches as s
from sketches.arrays import Array

IMAGES = Path(__file__).parents[1] / "docs" / "images"
KEYS = [f"key-{number}" for number in range(1_000_000)]
THEORY = {"color": "black", "linestyle": "--", "linewidth": 1}


@contextmanager
def plots(name: str, count: int) -> Iterator[Any]:
    figure = Figure(figsize=(max(4.2 * count, 7.5), 3.6), layout="constrained")
    yield figure.subplots(1, count)
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize=8)
    figure.savefig(IMAGES / f"accuracy-{name}.png", dpi=100)


def table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    for cells in header, ["---"] * len(header), *rows:
        print("|", " | ".join(map(str, cells)), "|")
    print()


def growing(sketch: Any, keys: list[str], counts: Iterable[int]) -> Iterator[Any]:
    """The same sketch, after each count of keys."""
    for start, end in pairwise([0, *counts]):
        sketch.add_many(keys[start:end])
        yield sketch


def distinct_counts() -> None:
    counters: dict[str, tuple[Callable[[int], Any], int, Callable[[Array], Array]]] = {
        "HyperLogLog(10)": (lambda n: s.HyperLogLog(10, seed=n), 100_000, lambda n: n * 0 + 0.0325),
        "LogLog(10)": (lambda n: s.LogLog(10, seed=n), 100_000, lambda n: n * 0 + 1.30 / 32),
        "LinearCounter(4096)": (
            lambda n: s.LinearCounter(4096, seed=n),
            16_384,
            lambda n: np.sqrt(4096 * (np.expm1(n / 4096) - n / 4096)) / n,
        ),
    }
    rows = []
    with plots("distinct", 3) as panels:
        for axes, (name, (empty, most, theory)) in zip(panels, counters.items(), strict=True):
            counts = np.unique(np.geomspace(1, most, 60).astype(int))
            trials = [[c.estimate() for c in growing(empty(n), KEYS, counts)] for n in range(1000)]
            errors = np.array(trials) / counts - 1
            bias, rmse = errors.mean(axis=0), np.sqrt(np.square(errors).mean(axis=0))
            axes.semilogx(counts, 100 * theory(counts), label="theory", **THEORY)
            axes.semilogx(counts, 100 * rmse, label="RMSE")
            axes.semilogx(counts, 100 * bias, label="bias")
            axes.set(title=name, xlabel="distinct keys", ylabel="% of the truth")
            worst = (f"{np.abs(each / theory(counts)).max():.2f}" for each in (bias, rmse))
            rows.append([f"`{name}`", f"1 to {most:,}", *worst])
    table(["sketch", "distinct keys", "worst bias / theory", "worst RMSE / theory"], rows)


def bloom(axes: Any) -> None:
    counts, rows = np.arange(10_000, 100_001, 5000), []
    for rate in 0.03, 0.01, 0.001:
        sketch = s.BloomFilter(50_000, rate)
        measured = [f.contains_many(KEYS[100_000:]).mean() for f in growing(sketch, KEYS, counts)]
        theory = (-np.expm1(-sketch.hash_count * counts / sketch.bit_count)) ** sketch.hash_count
        axes.semilogy(counts / 50_000, theory, label="theory" if not rows else None, **THEORY)
        axes.semilogy(counts / 50_000, measured, ".", label=f"set to {rate:.1%}")
        rates = measured[8], measured[-1], sketch.current_false_positive_rate
        rows.append([f"{rate:.1%}", *(f"{each:.3%}" for each in rates)])
    axes.set(title="BloomFilter", xlabel="keys / capacity", ylabel="false positives", ylim=1e-5)
    table(["setting", "measured at capacity", "at twice the capacity", "reported there"], rows)


def count_min(axes: Any) -> None:
    weights = 1 / np.arange(1, 100_001)
    ranks = np.random.default_rng(0).choice(100_000, 500_000, p=weights / weights.sum())
    stream = [KEYS[rank] for rank in ranks.tolist()]
    truth, rows = Counter(stream), []
    excesses = np.geomspace(0.01, 4, 80)
    axes.loglog(excesses, np.minimum(1, (2 * excesses) ** -7), label="guarantee", **THEORY)
    for name, sketch in {
        "plain": s.CountMinSketch.for_error(0.001),
        "conservative": s.CountMinSketch.for_error(0.001, conservative=True),
        "FrequencySketch": s.FrequencySketch(0.001),
    }.items():
        sketch.add_many(stream)
        if isinstance(sketch, s.CountMinSketch):
            estimates = sketch.estimate_many(truth)
        else:
            estimates = np.array([sketch.bounds(key).estimate for key in truth])
        errors = (estimates - list(truth.values())) / (0.001 * len(stream))
        axes.loglog(excesses, [(errors > excess).mean() for excess in excesses], label=name)
        rows.append(
            [name, *(f"{each:.3f}" for each in (errors.min(), errors.mean(), errors.max()))]
        )
    axes.set(title="Count-Min", xlabel="error / (epsilon x total)", ylabel="share of keys above")
    table(["form", "least error", "mean error", "greatest error"], rows)


def chunked_symbols() -> None:
    symbols = np.random.default_rng(0).integers(0, 2**32, 100_000)
    truth, rows = Counter(symbols.tolist()), []
    for chunks in 1, 2, 4, 8, 16, 32:
        sketch = s.CountMinSketch.with_indexer(s.DigitIndexer.for_chunks(32, chunks))
        sketch.add_many(symbols)
        error = (sketch.estimate_many(truth) - list(truth.values())).mean()
        rows.append([chunks, f"{sketch.width * sketch.depth:,}", f"{error:,.1f}"])
    table(["chunks", "counters", "mean overestimate"], rows)


def memory() -> None:
    random, counts = np.random.default_rng(0), [10**power for power in range(1, 7)]
    ids = [str(uuid.UUID(bytes=random.bytes(16), version=4)) for _ in range(counts[-1])]
    sizes = {
        exact.__name__: [sys.getsizeof(exact(ids[:n])) + n * sys.getsizeof(ids[0]) for n in counts]
        for exact in (set, Counter)
    }
    for name, sketch in {
        "BloomFilter(1_000_000)": s.BloomFilter(1_000_000),
        "FrequencySketch()": s.FrequencySketch(),
        "CountMinSketch(2000, 7)": s.CountMinSketch(2000, 7),
        "HyperLogLog(14)": s.HyperLogLog(14),
        "HyperLogLog.for_error(0.03)": s.HyperLogLog.for_error(0.03),
    }.items():
        sizes[name] = [each.copy().nbytes for each in growing(sketch, ids, counts)]
    with plots("memory", 1) as axes:
        for name, series in sizes.items():
            axes.loglog(counts, series, ".-" if "(" in name else ".--", label=name)
        axes.set(title="Memory at rest", xlabel="distinct UUIDs", ylabel="bytes")
    rows = ([f"`{name}`", *(f"{size:,}" for size in series)] for name, series in sizes.items())
    table(["bytes for this many UUIDs", *(f"{count:,}" for count in counts)], rows)


def main() -> None:
    distinct_counts()
    with plots("bounds", 2) as (left, right):
        bloom(left)
        count_min(right)
    chunked_symbols()
    memory()


if __name__ == "__main__":
    main()
