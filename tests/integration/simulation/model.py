"""The exact record of what was produced, and the promises that every snapshot must keep."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from consumer.keys import as_bytes
from consumer.state.checkpoint import GapReason, Partition
from consumer.windows.plan import RingId
from tests.support.memory_kafka.cluster import StoredRecord

MEMORY_OF_A_SKETCH = 1_500_000
# The last replica reloads after 8 s, by when a snapshot is up to two intervals old.
LONGEST_ROLL_OUT = 12_000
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
            stored = index.streams.get(plan.id)
            found = self._found[index, plan.id]
            found.update((*stored.topics, *stored.departed) if stored else ())
            unfound[plan.spec.name] = self.passing_topics - found
        for view in snapshot.windows:
            span, where = view.span, f"{view.stream}/{view.sketch.name} over {view.name}"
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
                    # An edit may leave a window to be read from any of the sketch's rings.
                    fed = {
                        sum(_was_fed(r, stream, (sketch.id, ring.name), index) for r in held)
                        for ring in sketch.layout.rings
                    }
                    volume = sum(group.result.volume for group in view.results())
                    promise(volume in fed, f"{view.sketch.name} shows {volume}, its offsets {fed}")

    def counted(self, snapshot, config):
        """Returns what each sketch is sure to hold: the records of a complete sliding window.

        Its oldest ones rightly leave it while an edit is still being rolled out.
        """
        streams = {stream.name: stream for stream in config.streams}
        shortest = {}
        for view in sorted(snapshot.windows, key=lambda view: view.span.start):
            shortest[view.stream, view.sketch.name] = view
        counted = defaultdict(list)
        for view in shortest.values():
            if view.span.complete and "day" not in view.name:
                counted[_what_it_counts(view)].append(
                    [
                        r
                        for r in self._within(view.span)
                        if r.is_owed
                        and r.at < view.span.whole_until
                        and r.stored.timestamp >= view.span.start + LONGEST_ROLL_OUT
                        and r.partition.topic not in self.passing_topics
                        and streams[view.stream].reads(r.partition.topic)
                    ]
                )
        return counted

    def check_survival(self, counted, snapshot):
        """Some sketch that counts the same thing still shows those records, in every window."""
        for what, holdings in counted.items():
            sketches = defaultdict(list)
            for view in snapshot.windows:
                if _what_it_counts(view) == what:
                    sketches[view.stream, view.sketch.name].append(view)
            for records in holdings:
                promise(
                    any(all(_shows(v, records) for v in own) for own in sketches.values()),
                    f"no sketch of {what} has kept its {len(records)} records through the edit",
                )

    def _within(self, span):
        return [
            r
            for r in self.records
            if span.start <= r.stored.timestamp <= span.end and r.is_committed
        ]


def _what_it_counts(view):
    return view.sketch.aggregator.type, view.sketch.selection.key, bool(view.sketch.labels)


def _shows(view, records):
    """Goes by the window's name, since a view without history reports a shorter time range."""
    seconds = {"45s": 44, "1m": 58, "90s": 88, "5m": 290}.get(view.name)
    owed = [r for r in records if seconds and r.stored.timestamp > view.span.end - seconds * 1000]
    starts_in_time = all(r.stored.timestamp >= view.span.start for r in owed)
    return starts_in_time and sum(group.result.volume for group in view.results()) >= len(owed)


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
    progress = index.progress(stream.id, record.partition)
    feeds = progress.feeds if progress else ()
    offset = record.stored.offset
    return any(
        offset < feed.offset and not any(b.offset <= offset < b.stop for b in feed.backfills)
        for feed in feeds
        if ring in RingId.all_of(feed.rings)
    )
