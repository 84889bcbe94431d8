"""The exact record of what was produced, and the promises that every snapshot must keep."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from consumer.keys import as_bytes
from consumer.state.checkpoint import GapReason, Partition
from consumer.windows.plan import RingId
from tests.support.memory_kafka.cluster import StoredRecord

MEMORY_OF_A_SKETCH = 1_500_000
# Gaps that only say that reading is under way. They must end once the faults do.
PASSING = {GapReason.BACKFILL, GapReason.BEHIND, GapReason.NOT_READ}


class BrokenPromiseError(AssertionError):
    pass


def promise(holds, text):
    if not holds:
        raise BrokenPromiseError(text)


@dataclass
class Produced:
    partition: Partition
    stored: StoredRecord
    at: int
    fields: dict
    """By the name that a sketch's `field` ends in."""
    is_owed: bool = True
    """False for the last records before their topic was deleted, as the manual allows."""

    @property
    def is_committed(self):
        return self.stored.transaction is None or self.stored.transaction.state == "committed"


class Model:
    def __init__(self):
        self.records = []
        self.passing_topics = set()
        """Made or deleted during the run. A pattern owes them only once it has found them."""
        self._found = defaultdict(set)
        self.complete_windows = 0

    def check(self, snapshot, plans, index):
        """Each record counts once, bounds hold, and nothing is missing without a gap."""
        streams = {plan.spec.name: plan.spec for plan in plans}
        unfound = {}
        for plan in plans:
            stored = index.streams.get(plan.fingerprint)
            found = self._found[index, plan.fingerprint]
            found.update((*stored.topics, *stored.departed) if stored else ())
            unfound[plan.spec.name] = self.passing_topics - found
        for view in snapshot.windows:
            span, where = view.span, f"{view.stream}/{view.sketch.name} over {view.window}"
            held = self._within(span)
            owed = [
                r
                for r in held
                if span.complete
                and r.is_owed
                and r.at < span.whole_until
                and r.partition.topic not in unfound[view.stream]
                and streams[view.stream].reads(r.partition.topic)
            ]
            self.complete_windows += bool(owed)
            most, least = _counts(view, held), _counts(view, owed)
            volume = sum(group.result.volume for group in view.results())
            promise(volume <= len(held), f"{where} shows {volume} of {len(held)} records")
            promise(volume >= len(owed), f"{where} is complete with {volume} of {len(owed)}")
            for key, (lower, upper) in _bounds(view).items():
                promise(lower <= most[key], f"{where}: {key} is at least {lower} of {most[key]}")
                promise(upper >= least[key], f"{where}: {key} is at most {upper} of {least[key]}")
        for (stream, sketch), size in snapshot.memory.items():
            promise(size <= MEMORY_OF_A_SKETCH, f"{stream}/{sketch} takes {size} bytes")

    def check_against_offsets(self, snapshot, plans, index, ever_read):
        """A snapshot holds just the records that the offsets stored with it say."""
        sketches = {(p.spec.name, s.spec.name): (p, s) for p in plans for s in p.sketches}
        for view in snapshot.windows:
            stream, sketch = sketches[view.stream, view.sketch.name]
            if (
                view.span.complete
                and all(map(stream.spec.reads, ever_read))
                and not any(ring.floor for ring in sketch.layout.rings)
            ):
                held = self._within(view.span)
                if all(record.is_owed for record in held):
                    stretches = {each.name: each for each in sketch.layout.stretches(view.span.end)}
                    ring = sketch.fingerprint, stretches[view.window].panes.ring
                    fed = sum(_was_fed(record, stream, ring, index) for record in held)
                    volume = sum(group.result.volume for group in view.results())
                    promise(volume == fed, f"{view.sketch.name} shows {volume}, its offsets {fed}")

    def _within(self, span):
        return [
            r
            for r in self.records
            if span.start <= r.stored.timestamp <= span.end and r.is_committed
        ]


def _counts(view, records):
    path = view.sketch.selection.key
    name = path.steps[-1] if path.steps else path.root
    return Counter(record.fields[name].encode() for record in records)


def _bounds(view):
    """Of each key, over all groups. The traffic has fewer keys than a top has places."""
    bounds = {}
    for group in view.results(100) if view.sketch.aggregator.type == "frequency" else ():
        for item in group.result.top:
            lower, upper = bounds.get(as_bytes(item.key), (0, 0))
            bounds[as_bytes(item.key)] = lower + item.lower_bound, upper + item.estimate
    return bounds


def _was_fed(record, stream, ring, index):
    progress = index.progress(stream.fingerprint, record.partition)
    feeds = progress.feeds if progress else ()
    offset = record.stored.offset
    return any(
        offset < feed.offset and not any(b.offset <= offset < b.stop for b in feed.backfills)
        for feed in feeds
        if ring in RingId.all_of(feed.rings)
    )
