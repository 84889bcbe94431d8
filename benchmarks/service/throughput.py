"""Records a second beside the peers, and the targets that are ratios of those rates."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from statistics import median

from benchmarks.service.contenders import Timing, run_peer, run_service
from benchmarks.service.datasets import Dataset, Shape, load
from benchmarks.service.lab import Lab, note
from benchmarks.service.report import megabytes, print_table, verdict
from benchmarks.service.traffic import Traffic
from benchmarks.service.workloads import KEYS, NARROW, WIDE, Sketches

_PLAIN, _AVRO, _PROTOBUF = Shape(), Shape("avro"), Shape("protobuf")
_MALFORMED, _MANY = Shape(cut_every=100), Shape(topics=200, partitions=5)
# Avro is slow to write and to read, so it gets this many times fewer records.
_FEWER = {_AVRO: 3}

CONTENDERS = {
    "bare": "bare loop",
    "datasketches": "msgspec and DataSketches",
    "quix": "Quix Streams and DataSketches",
    "streams": "Kafka Streams and DataSketches",
    "sketchwatch": "sketchwatch",
}

Name = tuple[str, str]
"""A row and a contender."""


@dataclass(frozen=True)
class Entry:
    shape: Shape
    run: Callable[[Lab, Dataset], Timing]


@dataclass(frozen=True)
class Target:
    """sketchwatch's rate in `row`, over the rate of `rival`, is at least `ratio`."""

    row: str
    rival: Name
    ratio: float
    per_cpu: bool = False


def _peer(shape: Shape, program: str, loop: str, sketches: Sketches) -> Entry:
    return Entry(shape, functools.partial(run_peer, program=program, loop=loop, sketches=sketches))


def _service(shape: Shape, sketches: Sketches = NARROW, *, replica: bool = False) -> Entry:
    return Entry(shape, functools.partial(run_service, sketches=sketches, replica=replica))


def _beside_peers(row: str, sketches: Sketches) -> dict[Name, Entry]:
    return {
        (row, "datasketches"): _peer(_PLAIN, "loops", row, sketches),
        (row, "quix"): _peer(_PLAIN, "quix", row, sketches),
        (row, "streams"): _peer(_PLAIN, "streams", row, sketches),
        (row, "sketchwatch"): _service(_PLAIN, sketches),
    }


_CEILING, _USUAL = ("ceiling", "bare"), ("narrow", "sketchwatch")
ENTRIES: dict[Name, Entry] = {
    _CEILING: _peer(_PLAIN, "loops", "consume", {}),
    **_beside_peers("narrow", NARROW),
    **_beside_peers("wide", WIDE),
    ("keys", "sketchwatch"): _service(_PLAIN, KEYS),
    ("avro", "bare"): _peer(_AVRO, "loops", "avro", {}),
    ("avro", "sketchwatch"): _service(_AVRO),
    ("protobuf", "bare"): _peer(_PROTOBUF, "loops", "protobuf", {}),
    ("protobuf", "sketchwatch"): _service(_PROTOBUF),
    ("malformed", "sketchwatch"): _service(_MALFORMED),
    ("many-topics", "sketchwatch"): _service(_MANY),
    ("state-topic", "sketchwatch"): _service(_PLAIN, replica=True),
}
TARGETS = (
    Target("narrow", _CEILING, 0.45),
    Target("narrow", ("narrow", "datasketches"), 1),
    Target("narrow", ("narrow", "quix"), 5),
    Target("narrow", ("narrow", "streams"), 1, per_cpu=True),
    Target("wide", _CEILING, 0.25),
    Target("wide", ("wide", "datasketches"), 1.5),
    Target("wide", ("wide", "streams"), 1, per_cpu=True),
    Target("keys", _CEILING, 0.6),
    Target("avro", ("avro", "bare"), 0.8),
    Target("protobuf", ("protobuf", "bare"), 0.8),
    Target("malformed", _USUAL, 0.7),
    Target("many-topics", _USUAL, 0.7),
    Target("state-topic", _USUAL, 0.85),
)
ROWS = list(dict.fromkeys(target.row for target in TARGETS))


def select(rows: Collection[str], contenders: Collection[str]) -> list[Name]:
    """The entries of these rows, and those that their targets compare them with."""
    rivals = {target.rival for target in TARGETS if target.row in rows}
    return [n for n in ENTRIES if (n[0] in rows or n in rivals) and n[1] in contenders]


def measure(lab: Lab, names: list[Name], records: int, repeats: int) -> dict[Name, list[Timing]]:
    datasets, traffic = {}, functools.cache(Traffic)
    for shape in dict.fromkeys(ENTRIES[name].shape for name in names):
        count = records // _FEWER.get(shape, 1)
        note(f"Loading {count:,} records: {shape}.")
        datasets[shape] = load(lab.broker, traffic(count), shape)
        # Untimed, so that the first contender does not meet a cold broker.
        ENTRIES[_CEILING].run(lab, datasets[shape])
    timings = defaultdict(list)
    for repeat in range(1, repeats + 1):
        for name in names:
            timing = ENTRIES[name].run(lab, datasets[ENTRIES[name].shape])
            timings[name].append(timing)
            note(f"{repeat}/{repeats} {' '.join(name)}: {_rate([timing]):,.0f} records a second")
    return timings


def print_results(timings: dict[Name, list[Timing]]) -> None:
    print_table(
        ("row", "contender", "1,000 records a second", "range", "a CPU second", "peak memory"),
        (
            (
                row,
                CONTENDERS[contender],
                f"{_rate(runs) / 1000:,.0f}",
                "-".join(f"{f(_rate([run]) for run in runs) / 1000:,.0f}" for f in (min, max)),
                f"{_rate(runs, per_cpu=True) / 1000:,.0f}",
                megabytes(median(run.peak_memory for run in runs)),
            )
            for (row, contender), runs in timings.items()
        ),
    )
    lines = []
    for target in TARGETS:
        own, rival = timings.get((target.row, "sketchwatch")), timings.get(target.rival)
        if own and rival:
            ratio = _rate(own, target.per_cpu) / _rate(rival, target.per_cpu)
            beside = f"{target.rival[0]}: {CONTENDERS[target.rival[1]]}"
            beside += ", a CPU second" if target.per_cpu else ""
            holds = verdict(ratio >= target.ratio)
            lines.append((target.row, beside, f"{ratio:.2f}", f"{target.ratio:g}", holds))
    print_table(("sketchwatch on", "beside", "ratio", "target", ""), lines)


def _rate(runs: list[Timing], per_cpu: bool = False) -> float:
    return median(run.records / (run.cpu_seconds if per_cpu else run.seconds) for run in runs)
