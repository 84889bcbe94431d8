"""Implements `sketchwatch top`, which ranks a cluster's topics by skew and hot keys.

Rates and skew come from offsets. Keys come from visits, which are short reads at random offsets:
first a few to every topic, and then many to those that look worst.
"""

import json
import math
import random
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import click
from rich import box
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from consumer.cli.options import (
    LINES,
    Source,
    parse_time_range,
    plain_console,
    say,
    source_options,
    time_range_options,
    with_progress,
)
from consumer.cli.scan import StreamScan
from consumer.config.load import Connection
from consumer.kafka.interface import Visit
from consumer.kafka.reader import RecentRecords
from consumer.kafka.sampler import visit_at
from consumer.keys import label_of
from consumer.query.window import imbalance, topic_rank
from consumer.runtime import SECOND, UsageError
from consumer.state.checkpoint import Partition
from consumer.types.base import confidence_bounds

_RUN, _RUN_BYTES = 32, 12_000
"""A visit reads this many records in a row, or fewer if they have over this many bytes."""
_PROBES = 12
_SHARE_READ = 0.025
_LEAST_RECORDS, _LEAST_BYTES = 40_000, 8_000_000
"""The reading budget is _SHARE_READ of the offsets, but at least the smaller of these amounts."""
_MOST_VISITS, _MOST_VISITS_OF_A_PASS = 5000, 300
# For each pass: how many of the worst topics it visits, its share of the budget that is left, and
# the fewest visits that it makes to each.
_PASSES = ((None, 0, 1), (None, 0.5, 0), (16, 0.4, 4), (8, 1, 4))


class _Row(NamedTuple):
    """A row describes one topic. Its fields are those of the JSON document."""

    topic: str
    records: int
    records_per_second: float
    bytes_per_second: float
    partitions: int
    busiest_partition: int
    skew: float
    key: str | None
    share: float
    share_lower_bound: float
    share_upper_bound: float
    visits: int
    """This many short runs of offsets were sampled. It is 0 if every record was read."""


class _Survey:
    """A survey samples topics within a budget, to estimate each one's rates and hottest key."""

    def __init__(self, scan: StreamScan, ranges: Mapping[Partition, range], seconds: float) -> None:
        self._scan, self._seconds = scan, seconds
        self._ranges: defaultdict[str, dict[Partition, range]] = defaultdict(dict)
        for partition, offsets in ranges.items():
            self._ranges[partition.topic][partition] = offsets
        self._sizes = {topic: sum(map(len, own.values())) for topic, own in self._ranges.items()}
        self.offsets = sum(self._sizes.values())
        self._visits: Counter[str] = Counter()
        self._offsets_read: Counter[str] = Counter()

    def run(self, reader: RecentRecords) -> None:
        """Reads small topics completely, and samples the others within a budget, the worst most."""
        record_bytes = self._record_bytes(reader)
        run = min(math.ceil(_RUN_BYTES / record_bytes), _RUN)
        left = max(self.offsets * _SHARE_READ, min(_LEAST_RECORDS, _LEAST_BYTES / record_bytes))
        large = sorted(self._sizes, key=self._sizes.__getitem__, reverse=True)
        small: list[Visit] = []
        while large and self._sizes[large[-1]] <= max(left / len(large), run):
            topic = large.pop()
            left -= self._sizes[topic]
            small += (Visit(p, own, own) for p, own in self._ranges[topic].items() if own)
        self._read(reader, small)
        if not large:
            return
        before = reader.visitor.fetched_records
        for worst, share, least in _PASSES:
            # Kafka sends entire batches, so what a visit costs shows only once some are made.
            fetched, made = reader.visitor.fetched_records - before, sum(self._visits.values())
            affordable = min(made * left / max(fetched, 1), _MOST_VISITS) - made
            rows = sorted(
                self.rows(), key=lambda row: -max(row.share, imbalance(row.skew, row.partitions))
            )
            topics = [row.topic for row in rows if row.topic in large][:worst]
            each = max(min(round(affordable * share / len(topics)), _MOST_VISITS_OF_A_PASS), least)
            self._visits.update(dict.fromkeys(topics, each))
            self._read(reader, [v for t in topics for v in _spread(self._ranges[t], each, run)])

    def rows(self) -> list[_Row]:
        """Returns each topic's figures, the worst hot key or skew first and small topics last."""
        results = {
            (window.sketch.name, group.labels["topic"]): group.result
            for window in self._scan.windows()
            for group in window.results(1)
        }
        rows = [self._row(topic, results) for topic in sorted(self._ranges)]
        return sorted(
            rows, key=lambda r: topic_rank(r.records, r.share_lower_bound, r.skew, r.partitions)
        )

    def _record_bytes(self, reader: RecentRecords) -> float:
        """Estimates the mean record size from a few random records, to set the reading budget."""
        ranges = {p: offsets for own in self._ranges.values() for p, offsets in own.items()}
        probes = reader.visit(list(_spread(ranges, _PROBES, run=1)))
        sizes = [len(message) for fetched in probes for message in fetched.records.messages]
        return max(sum(sizes) / max(len(sizes), 1), 1)

    def _read(self, reader: RecentRecords, visits: Sequence[Visit]) -> None:
        """Fetches these offset ranges, and counts their records' keys and bytes for each topic.

        The records need no weights, as all those of one topic are equally likely to be sampled.
        """
        for fetched in with_progress(reader.visit(visits), reader, "Sampling"):
            self._scan.add(fetched.records)
            for partition, end in fetched.ends.items():
                visit, start = fetched.visits.get(partition), fetched.starts[partition].offset
                self._offsets_read[partition.topic] += len(visit.run) if visit else end - start

    def _row(self, topic: str, results: Mapping[tuple[str, str], Any]) -> _Row:
        """Returns a topic's rates, its skew from offsets, and its hottest key in the sample."""
        ranges, size, visits = self._ranges[topic], self._sizes[topic], self._visits[topic]
        busiest = max(ranges, key=lambda partition: len(ranges[partition]))
        key, share, low, high, records, size_read = None, 0.0, 0.0, 0.0, 0.0, 0.0
        if counted := results.get(("records", topic)):
            records, size_read = counted.volume, results["bytes", topic].volume
        if (keys := results.get(("keys", topic))) and keys.top:
            item = keys.top[0]
            key, share = label_of(item.key), item.lower_bound / records
            low, high = share, item.estimate / records
            if visits:
                low = confidence_bounds(low * visits, visits)[0] / visits
                high = confidence_bounds(high * visits, visits)[1] / visits
        scale = size / max(self._offsets_read[topic], 1)
        return _Row(
            topic=topic,
            records=round(records * scale),
            records_per_second=records * scale / self._seconds,
            bytes_per_second=size_read * scale / self._seconds,
            partitions=len(ranges),
            busiest_partition=busiest.number,
            skew=len(ranges[busiest]) * len(ranges) / max(size, 1),
            key=key,
            share=share,
            share_lower_bound=low,
            share_upper_bound=high,
            visits=visits,
        )


def _spread(ranges: Mapping[Partition, range], count: int, run: int) -> Iterator[Visit]:
    """Yields `count` short runs of offsets to sample, at random but evenly across the ranges."""
    size = sum(map(len, ranges.values()))
    for number in range(count):
        index = int((number + random.random()) * size / count)
        for partition, offsets in ranges.items():
            if 0 <= index < len(offsets):
                yield visit_at(partition, offsets, index, run)
            index -= len(offsets)


def _table(rows: Sequence[_Row]) -> Table:
    """Returns the ranking of topics as the table that a terminal shows."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
    for heading in ("topic", "records/s", "bytes/s", "partitions", "skew", "hottest key", "share"):
        is_text = heading in ("topic", "hottest key")
        table.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    table.add_column("margin", justify="right")
    for row in rows:
        rate, low, high = row.records_per_second, row.share_lower_bound, row.share_upper_bound
        cells = [row.topic, f"{rate:,.{0 if rate >= 10 else 2}f}"]
        cells += [decimal(round(row.bytes_per_second)), str(row.partitions)]
        cells.append(f"{row.skew:.1f}" if row.records else "")
        if row.key is not None and low:  # any other key may be as hot as one that was hardly seen
            margin = f"{math.floor(low * 100)}-{math.ceil(high * 100)}%" if low < high else "exact"
            cells += [row.key, f"{row.share:.0%}", margin]
        table.add_row(*map(Text, cells))
    return table


def _explain_command(row: _Row, source: Source, flags: Sequence[str]) -> str:
    """Returns the `explain` command to suggest for a topic's hot key, or its partition if worse."""
    subject = ["--partition", str(row.busiest_partition)]
    if row.key is not None and row.share_lower_bound * 4 > imbalance(row.skew, row.partitions):
        subject = ["--key", row.key]
    return shlex.join(
        ["sketchwatch", "explain", *replace(source, topics=(row.topic,)).flags, *subject, *flags]
    )


@click.command()
@source_options(without=("config", "redact"))
@time_range_options
@click.option("--field", multiple=True, type=LINES, help="In place of the record key. May repeat.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON document.")
def top(
    source: Source, since: str | None, until: str | None, field: tuple[str, ...], as_json: bool
) -> None:
    """Rank topics by skew and hot keys, from offsets and a small sample.

    -t takes a name, or a pattern that starts with ^. Without it, all topics are ranked.
    """
    if source.connection == Connection():
        raise UsageError("Give the brokers with -b HOST:PORT.")
    period = parse_time_range(since, until)
    shared = {"type": "frequency", "by": ["topic"], "max_groups": "100000", "epsilon": "0.005"}
    sketches = {
        "keys": shared | {"field": list(field) or "key"},
        "records": shared | {"field": "topic"},
        "bytes": shared | {"field": "topic", "weight": "size"},
    }
    config = replace(source, topics=source.topics or ("^.*",)).load({"sketches": sketches})
    scan, reader = StreamScan(config.streams[0], config), RecentRecords(config.streams[0], config)
    reader.require_topics()
    scan.cluster_id = reader.cluster_id
    ranges = reader.offsets_between(period.start, period.stop)
    survey = _Survey(scan, ranges, len(period.span) / SECOND)
    survey.run(reader)
    rows, read = survey.rows(), reader.visitor.fetched_records
    given = [*(("--field", each) for each in field), ("--since", since), ("--until", until)]
    flags = [text for flag, value in given if value for text in (flag, value)]
    command = _explain_command(rows[0], source, flags) if rows[0].records else None
    if as_json:
        topics = [row._asdict() for row in rows]
        document = {"offsets": survey.offsets, "records_read": read, "topics": topics}
        click.echo(json.dumps(document | {"command": command}, indent=2))
        return
    plain_console().print(_table(rows))
    if field:
        say(*scan.tally.hints(), err=True)
    share = min(read / max(survey.offsets, 1), 1)
    say("", f"Read {read:,} records, {share:.1%} of {survey.offsets:,}. Margins hold at 99%.")
    say(f"Next: {command}" if command else "No records. Try a longer --since.")
