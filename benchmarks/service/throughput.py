"""Records a second, beside the peers."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from statistics import median

from benchmarks.service.calls import Calls
from benchmarks.service.contenders import Timing, Workload, rate, run_peer, run_service
from benchmarks.service.datasets import Shape, load
from benchmarks.service.lab import Lab, note
from benchmarks.service.report import megabytes, print_table
from benchmarks.service.traffic import Source, Traffic
from benchmarks.service.workloads import KEYS, NARROW, SIX, WIDE, Sketches

CONTENDERS = {
    "bare": "bare loop",
    "datasketches": "msgspec and DataSketches",
    "plain": "plain pipeline",
    "quix": "Quix Streams, no windows",
    "streams": "Kafka Streams, no windows",
    "streams-stores": "Kafka Streams, windowed stores",
    "clickhouse": "ClickHouse",
    "sketchwatch": "sketchwatch",
}

Name = tuple[str, str]
"""A row, and a contender or an earlier commit of sketchwatch."""


@dataclass(frozen=True)
class Records:
    source: Callable[[int], Source]
    shape: Shape
    fewer: int = 1
    """Records that are slow to write and to read are this many times fewer."""


@dataclass(frozen=True)
class Entry:
    records: Records
    run: Callable[..., Timing]
    """It takes the lab and the dataset."""


_PLAIN, _CALLS = Records(Traffic, Shape()), Records(Calls, Shape(), 2)
_AVRO, _PROTOBUF = Records(Traffic, Shape("avro"), 3), Records(Traffic, Shape("protobuf"))
_MALFORMED = Records(Traffic, Shape(cut_every=100))
_MANY = Records(Traffic, Shape(topics=200, partitions=5))


def _peer(records: Records, program: str, loop: str, sketches: Sketches) -> Entry:
    run = functools.partial(run_peer, program=program, loop=loop, sketches=sketches)
    return Entry(records, run)


def _service(records: Records, sketches: Sketches = NARROW, *, replica: bool = False) -> Entry:
    run = functools.partial(run_service, workload=Workload(sketches), replica=replica)
    return Entry(records, run)


def _by_hand(row: str, sketches: Sketches) -> dict[Name, Entry]:
    return {
        (row, "datasketches"): _peer(_PLAIN, "loops", row, sketches),
        (row, "plain"): _peer(_PLAIN, "plain", row, sketches),
        (row, "quix"): _peer(_PLAIN, "quix", row, sketches),
    }


def _configured(row: str, records: Records, sketches: Sketches) -> dict[Name, Entry]:
    return {
        (row, "streams"): _peer(records, "streams", "memory", sketches),
        (row, "streams-stores"): _peer(records, "streams", "stores", sketches),
        (row, "clickhouse"): _peer(records, "clickhouse", row, sketches),
        (row, "sketchwatch"): _service(records, sketches),
    }


_CEILING = ("ceiling", "bare")
ENTRIES: dict[Name, Entry] = {
    _CEILING: _peer(_PLAIN, "loops", "consume", {}),
    ("narrow", "bare"): _peer(_PLAIN, "loops", "floor", {}),
    **_by_hand("narrow", NARROW),
    **_configured("narrow", _PLAIN, NARROW),
    **_by_hand("wide", WIDE),
    **_configured("wide", _PLAIN, WIDE),
    ("six", "bare"): _peer(_CALLS, "loops", "floor", {}),
    **_configured("six", _CALLS, SIX),
    ("keys", "sketchwatch"): _service(_PLAIN, KEYS),
    ("avro", "bare"): _peer(_AVRO, "loops", "avro", {}),
    ("avro", "sketchwatch"): _service(_AVRO),
    ("protobuf", "bare"): _peer(_PROTOBUF, "loops", "protobuf", {}),
    ("protobuf", "sketchwatch"): _service(_PROTOBUF),
    ("malformed", "sketchwatch"): _service(_MALFORMED),
    ("many-topics", "sketchwatch"): _service(_MANY),
    ("state-topic", "sketchwatch"): _service(_PLAIN, replica=True),
}
ROWS = list(dict.fromkeys(row for row, _ in ENTRIES))


def select(
    rows: Collection[str], contenders: Collection[str], commits: Collection[str] = ()
) -> dict[Name, Entry]:
    entries = {}
    for (row, contender), entry in ENTRIES.items():
        for commit in commits if row in rows and contender == "sketchwatch" else ():
            entries[row, commit] = Entry(entry.records, functools.partial(entry.run, commit=commit))
        if row in rows and contender in contenders:
            entries[row, contender] = entry
    return entries


def measure(
    lab: Lab, entries: dict[Name, Entry], count: int, repeats: int
) -> dict[Name, list[Timing]]:
    datasets = {}
    for records in dict.fromkeys(entry.records for entry in entries.values()):
        note(f"Loading {count // records.fewer:,} records: {records.shape}.")
        datasets[records] = load(lab.broker, records.source(count // records.fewer), records.shape)
        # Untimed, so that the first contender does not meet a cold broker.
        ENTRIES[_CEILING].run(lab, datasets[records])
    timings = defaultdict(list)
    for repeat in range(1, repeats + 1):
        for name, entry in entries.items():
            timing = entry.run(lab, datasets[entry.records])
            timings[name].append(timing)
            note(f"{repeat}/{repeats} {' '.join(name)}: {rate([timing]):,.0f} a CPU second")
    return timings


def print_results(timings: dict[Name, list[Timing]]) -> None:
    lines = []
    for (row, contender), runs in timings.items():
        rates = [rate([run]) / 1000 for run in runs]
        own = timings.get((row, "sketchwatch"), runs)
        lines.append(
            (
                row,
                CONTENDERS.get(contender, f"sketchwatch at {contender}"),
                f"{median(run.records / run.seconds for run in runs) / 1000:,.0f}",
                f"{median(rates):,.0f}",
                f"{min(rates):,.0f}-{max(rates):,.0f}",
                "" if own is runs else f"{rate(own) / rate(runs):.2f}",
                megabytes(median(run.peak_memory for run in runs)),
            )
        )
    rates_of = ("1,000 records a second", "a CPU second", "its range")
    print_table(("row", "contender", *rates_of, "sketchwatch over it", "peak memory"), lines)
