"""Finds the stored state that each sketch of a configuration goes on with.

State is recognised by its *definition*: a digest of the settings that say what is counted. Names,
topics, windows and `max_groups` do not decide that, so an edit to them keeps the state. Its id is
the one that it was begun with. Three things are matched, each by itself:

- A stream takes over a watermark. It holds no counts, so any related stream will do.
- A sketch takes over the related state that holds the most, from whichever stream had it.
- A ring, which is a sketch's panes of one length, takes over a stored ring of that state whose
  panes fit into its own. A stored ring with longer panes stays as a *stand-in*, from which windows
  are read while their own ring lacks more.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, takewhile
from operator import itemgetter
from typing import NamedTuple

from consumer.config.specs import Config, StreamSpec
from consumer.fields import Call, Field, paths_of
from consumer.runtime import NEVER
from consumer.state.checkpoint import (
    CheckpointIndex,
    Panes,
    PlainPath,
    RingCheckpoint,
    Rings,
    SketchCheckpoint,
    StreamCheckpoint,
)
from consumer.windows.layout import Layout, Ring, WindowPanes, base_name, ring_named
from consumer.windows.plan import (
    SET_ASIDE_FOR,
    RingId,
    SketchPlan,
    StreamPlan,
    by_digests,
    digest,
    find_max_groups,
    plan_streams,
    with_by_order,
)


def plan_on_state(
    config: Config, seed: int, index: CheckpointIndex, now: int
) -> tuple[StreamPlan, ...]:
    """Returns the configured streams' plans, each matched to the stored state that it resumes.

    Every replica that has the same configuration and the same stored state gets the same plans.
    """
    plans = plan_streams(config, seed)
    fed = _fed_ranges(index)
    sketches = [(stream, sketch) for stream in plans for sketch in stream.sketches]
    sketch_ids = _assign(
        [list(_sketch_matches(stream, sketch, index, fed, now)) for stream, sketch in sketches],
        [sketch.id for _, sketch in sketches],
        index.sketches,
    )
    stream_ids = _assign(
        [list(_stream_matches(stream, index)) for stream in plans],
        [stream.id for stream in plans],
        index.streams,
    )
    panes = sorted({key[:3] for key in index.sizes}, key=itemgetter(2))
    newest = {RingId(id, base_name(ring)): start for id, ring, start in panes}

    def fitted(sketch: SketchPlan, watermark: int) -> SketchPlan:
        """Returns the sketch's plan adapted to the panes and the label order that are stored."""
        if (known := index.sketches.get(sketch.id)) is None:
            return sketch
        starts = {name: newest.get(RingId(sketch.id, name), -NEVER) for name in known.rings}
        ranges = {name: fed[RingId(sketch.id, name)] for name in known.rings}
        layout = _StoredRings(known.rings, starts, ranges, watermark).layout_for(sketch.layout)
        return replace(sketch, spec=with_by_order(sketch.spec, known.by), layout=layout)

    on_state = []
    for stream, id in zip(plans, stream_ids, strict=True):
        stored = index.streams.get(id)
        watermark = max(now - stream.spec.lateness, stored.watermark if stored else 0)
        own = tuple(fitted(replace(s, id=next(sketch_ids)), watermark) for s in stream.sketches)
        spec = replace(stream.spec, sketches=tuple(sketch.spec for sketch in own))
        stream = replace(stream, id=id, spec=spec, sketches=own).with_trails()
        on_state.append(replace(stream, trails=tuple(fitted(t, watermark) for t in stream.trails)))
    return tuple(on_state)


def sketch_checkpoint(
    stream: StreamPlan,
    sketch: SketchPlan,
    progress: StreamCheckpoint,
    index: CheckpointIndex,
    now: int,
) -> SketchCheckpoint:
    """Returns what a checkpoint stores about a sketch: what it counts, and which panes it keeps."""
    sketch.check_panes(index)
    earlier = index.sketches.get(sketch.id) or SketchCheckpoint("", {})
    went_back = progress.clock_epoch > index.streams.get(stream.id, progress).clock_epoch

    def entry_of(ring: Ring) -> RingCheckpoint:
        """Returns a note of how far back the panes of one length go, and that they are in use."""
        before = earlier.rings.get(ring.name) or RingCheckpoint(0, 0, now, fed_since=now)
        epoch = before.clock_epoch + 1 if went_back else before.clock_epoch
        is_shortened = sketch.layout.needed_keep(ring) < ring.keep
        return RingCheckpoint(
            floor=ring.horizon(progress.watermark),
            # The sketch's last stream may have had a higher epoch than this one.
            clock_epoch=max(epoch, progress.clock_epoch),
            used_at=now,
            keep=ring.keep,
            shortened_at=(before.shortened_at or now) if is_shortened else 0,
            fed_since=now if before.is_set_aside else before.fed_since,
            panes=Panes(ring.length, ring.pane_name, ring.widened_at),
            first_widened_at=ring.widened_at,
        )

    rings = {ring.name: entry_of(ring) for ring in sketch.layout.rings}
    return described(sketch, stream.id, rings, earlier.first_rings).after(earlier)


def described(
    sketch: SketchPlan, stream: str, rings: dict[str, RingCheckpoint], first_rings: tuple[str, ...]
) -> SketchCheckpoint:
    """Returns a sketch's stored description, by which a later configuration finds its state."""
    spec = sketch.spec
    clear = [field for _, field in spec.selection.by]
    if spec.aggregator.key_result and not spec.selection.redact:
        clear.append(spec.selection.key)
    return SketchCheckpoint(
        stream,
        rings,
        name=spec.name,
        is_trail=sketch.is_trail,
        definition=digest(sketch.definition),
        by=by_digests(spec),
        clear_paths=tuple(path for field in clear for path in plain_paths(field)),
        first_rings=first_rings,
        max_groups=spec.max_groups if spec.labels else 0,
    )


def plain_paths(field: Field) -> Iterator[PlainPath]:
    """Yields the places in a record that a field reads, leaving out steps that transform them."""
    for path in paths_of(field):
        steps = takewhile(lambda step: not isinstance(step, Call), path.steps)
        yield path.root, *(step if isinstance(step, str | int) else None for step in steps)


def shares_topics(stream: StreamSpec, stored: StreamCheckpoint) -> bool:
    """Returns whether the stream reads a topic, or has a pattern, that the stored one had."""
    return any(map(stream.reads, stored.topics)) or bool({*stream.topics} & {*stored.subscription})


class _Match(NamedTuple):
    """This is stored state that a stream or sketch could take over. Higher is better."""

    is_unedited: bool
    """It is in use under the same names and topics, so no edit elsewhere may take it away."""
    held: int
    """The time for which it has each partition's records, added up. Busy partitions weigh more."""
    likeness: tuple[int, ...]
    id: str


def _assign(
    matches: Sequence[Sequence[_Match]], first_ids: Sequence[str], stored: Collection[str]
) -> Iterator[str]:
    """Yields the id of the stored state that each stream or sketch resumes, and no id twice.

    Each wants the best of its `matches`: its own unedited state, or else the one that holds the
    most. Where two want the same, the more alike one gets it. One that is left without gets an
    unused id, made from its item in `first_ids`.
    """
    ids: dict[int, str] = {}
    while True:
        taken = set(ids.values())
        free = {n: [m for m in own if m.id not in taken] for n, own in enumerate(matches)}
        wishes = {n: max(own) for n, own in free.items() if own and n not in ids}
        if not wishes:
            break
        winner = max(wishes, key=lambda n: (wishes[n].is_unedited, wishes[n].likeness))
        ids[winner] = wishes[winner].id
    for number, first_id in enumerate(first_ids):
        if number not in ids:
            ids[number] = _unused(first_id, "-", {*stored, *ids.values()})
        yield ids[number]


def _unused(name: str, separator: str, taken: Collection[str]) -> str:
    """Returns the name, with a number after it if that is needed to make it a new one."""
    names = (f"{name}{separator}{number}" if number else name for number in count())
    return next(each for each in names if each not in taken)


def _stream_matches(stream: StreamPlan, index: CheckpointIndex) -> Iterator[_Match]:
    """Yields the stored streams that `stream` may resume: same decoding, shared name or topic."""
    spec = stream.spec
    for id, stored in index.streams.items():
        same_name, same_topics = spec.name == stored.name, _has_same_topics(spec, stored)
        if stored.definition == stream.definition and (same_name or shares_topics(spec, stored)):
            likeness = (same_topics, same_name, -stored.began_at)
            yield _Match(same_name and same_topics, 0, likeness, id)


def _has_same_topics(stream: StreamSpec, stored: StreamCheckpoint) -> bool:
    same_exclusions = {*stream.exclude_topics} == {*stored.exclusions}
    return same_exclusions and {*stream.topics} == {*stored.subscription}


class _FedRange(NamedTuple):
    """A ring has had a partition's records of this time range."""

    topic: str
    since: int
    until: int


def _time_held(fed: Mapping[_FedRange, int], start: int, stop: int) -> int:
    """Returns how much of the time from `start` to `stop` some stored state has records of.

    `fed` has each time range that it has read, with the size of the partitions as its weight. The
    result ranks the stored states that a sketch could go on with.
    """
    return sum(
        weight * max(min(each.until, stop) - max(each.since, start), 0)
        for each, weight in fed.items()
    )


def _fed_ranges(index: CheckpointIndex) -> defaultdict[RingId, Counter[_FedRange]]:
    """Returns the time ranges that each ring of panes has records of, to rank stored states.

    Each range is weighted by how many records its partitions have ever had.
    """
    feeds: Counter[tuple[Rings, _FedRange]] = Counter()
    for partition, stored in index.partitions.items():
        for progress in stored.streams.values():
            for feed in progress.feeds:
                until = feed.idle_since or progress.watermark
                fed = _FedRange(partition.topic, feed.gap.until, until)
                feeds[feed.rings, fed] += stored.position.offset + 1
    ranges: defaultdict[RingId, Counter[_FedRange]] = defaultdict(Counter)
    for (rings, fed), weight in feeds.items():
        for ring in RingId.all_of(rings):
            ranges[ring][fed] += weight
    return ranges


def _sketch_matches(
    stream: StreamPlan,
    sketch: SketchPlan,
    index: CheckpointIndex,
    fed: Mapping[RingId, Counter[_FedRange]],
    now: int,
) -> Iterator[_Match]:
    """Yields the stored states that a sketch could resume, each with how well it fits.

    They count the same thing, and come from a stream of the same name or from its topics.
    """
    spec, horizon = stream.spec, sketch.layout.horizon(now)
    for id in _counting_the_same(sketch, index.sketches):
        stored = index.sketches[id]
        last_stream = index.streams.get(stored.stream) or StreamCheckpoint(0, {})
        same_stream, same_name = spec.name == last_stream.name, sketch.spec.name == stored.name
        held = []
        for name, ring in stored.rings.items():
            ranges = fed[RingId(id, name)].items()
            if own := {each: n for each, n in ranges if same_stream or spec.reads(each.topic)}:
                held.append(_time_held(own, max(ring.floor, horizon), now))
        if held or same_stream or shares_topics(spec, last_stream):
            same_topics = _has_same_topics(spec, last_stream)
            is_in_use = not all(ring.is_set_aside for ring in stored.rings.values())
            shared_rings = sum(ring.name in stored.rings for ring in sketch.layout.rings)
            yield _Match(
                is_unedited=is_in_use and same_topics and same_stream and same_name,
                held=max(held, default=0),
                likeness=(same_topics, same_stream, same_name, shared_rings, is_in_use),
                id=id,
            )


def _counting_the_same(sketch: SketchPlan, stored: Mapping[str, SketchCheckpoint]) -> list[str]:
    """Returns the ids of stored states that count the same as the sketch, `max_groups` aside.

    States are compared by a digest of their settings. It covers `max_groups`, so it is made with
    each stored value in turn. Release 0.3 did not store that value, which has to be searched for.
    """

    def with_max_groups(values: Collection[int]) -> list[str]:
        """Returns the ids of states that match with the sketch's `max_groups` or one of these."""
        digests = {digest(sketch.definition | {"max_groups": value}) for value in values if value}
        digests.add(digest(sketch.definition))
        return [id for id, each in stored.items() if each.definition in digests]

    if not sketch.spec.labels:
        return with_max_groups(())
    if found := with_max_groups({each.max_groups for each in stored.values()}):
        return found
    by = sorted(by_digests(sketch.spec))
    unknown = {s.definition for s in stored.values() if not s.max_groups and sorted(s.by) == by}
    return with_max_groups(find_max_groups(sketch.definition, unknown).values())


class _StoredRings:
    """This fits the rings that a sketch's windows need to the rings that its state has."""

    def __init__(
        self,
        entries: Mapping[str, RingCheckpoint],
        newest_panes: Mapping[str, int],
        fed: Mapping[str, Counter[_FedRange]],
        watermark: int,
    ) -> None:
        self._entries, self._newest_panes = entries, newest_panes
        self._fed, self._watermark = fed, watermark
        self._free = {
            name: replace(ring_named(entry.panes.name or name), base=name)
            for name, entry in sorted(entries.items())
            if name == base_name(name)
        }
        """The stored rings that nothing has taken yet, without their extensions."""

    def layout_for(self, layout: Layout) -> Layout:
        """Returns the layout adapted to reuse the panes that are already stored.

        It also keeps stored, longer panes that can show a window while its own are backfilled.
        """
        needed = {ring.pane_name for ring in layout.rings}
        rings: dict[str, list[Ring]] = {}
        for ring in sorted(layout.rings, key=lambda ring: -ring.length):
            rings[ring.pane_name] = self._in_use(replace(ring, base=self._take(ring, needed)))
        for window in layout.windows_at(self._watermark):
            if max(map(self._fed_since, rings[window.panes.ring])) > window.panes.start:
                for ring in self._stand_ins(layout, window):
                    rings.setdefault(ring.pane_name, self._in_use(ring))
        return layout.with_rings(ring for same_panes in rings.values() for ring in same_panes)

    def _stand_ins(self, layout: Layout, window: WindowPanes) -> Iterator[Ring]:
        """Yields unclaimed rings of longer panes that can show a window until it is backfilled."""
        widened_at = {name: entry.first_widened_at for name, entry in self._entries.items()}
        for ring in map(layout.as_stand_in, self._free.values()):
            shown = layout.with_rings([ring]).stand_ins(window, self._watermark, widened_at)
            if any(self._newest_panes[ring.name] >= each.panes.start for each in shown):
                yield ring

    def _take(self, ring: Ring, needed: Collection[str]) -> str:
        """Picks the stored panes that `ring` goes on with after a restart, and returns their name.

        A ring is a sketch's panes of one duration. It can take stored panes of that duration, or
        shorter ones that no window needs any more. Those that cover the most time win. If none
        suit, it gets a new name and starts empty.
        """
        choices, horizon = [], ring.horizon(self._watermark)
        for name, stored in self._free.items():
            has_records = self._newest_panes[name] >= horizon
            can_widen = stored.pane_name not in needed and stored.fits_into(ring, self._watermark)
            if stored.pane_name == ring.pane_name or (has_records and can_widen):
                choices.append((has_records, self._held(name, horizon), stored.length, name))
        if not choices:
            return _unused(ring.pane_name, "#", self._entries)
        *_, name = max(choices)
        del self._free[name]
        return name

    def _held(self, base: str, horizon: int) -> int:
        """Scores a stored ring of panes by how much of each partition's time it has records of."""
        return sum(
            _time_held(self._fed[name], max(entry.floor, horizon), self._watermark)
            for name, entry in self._entries.items()
            if base_name(name) == base
        )

    def _fed_since(self, ring: Ring) -> int:
        """Returns the time since which these panes have been filled without a break, or NEVER."""
        entry = self._entries.get(ring.name)
        return NEVER if entry is None or entry.is_set_aside else entry.fed_since

    def _in_use(self, ring: Ring) -> list[Ring]:
        """Returns the rings of panes to keep for `ring`: itself, then any that hold older time.

        A longer window that was removed may come back, so its old panes are kept for a week.
        """
        entry = self._entries.get(ring.name)
        if entry and not 0 < entry.shortened_at < self._watermark - SET_ASIDE_FOR:
            ring = replace(ring, keep=max(ring.keep, entry.keep))
        return self._extended(ring)

    def _extended(self, ring: Ring) -> list[Ring]:
        """Returns `ring` fitted to its stored panes, then any rings that backfill older time.

        If its panes are now longer than the stored ones, it notes from when. If a longer window
        needs panes that were deleted already, an *extension* holds those: a ring of its own, which
        ends at the stored ring's oldest pane and is backfilled from Kafka.
        """
        if (entry := self._entries.get(ring.name)) is None:
            return [ring]
        widened_at = entry.panes.since
        if (entry.panes.name or ring.first_panes.pane_name) != ring.pane_name:
            widened_at = ring.first_panes.start_of(self._watermark)
        horizon = ring.horizon(self._watermark)
        own = replace(ring, widened_at=widened_at) if widened_at > horizon else ring
        if entry.floor <= horizon:
            return [own]
        floor = ring.panes_at(entry.floor - 1, widened_at).end_of(entry.floor - 1)
        if floor >= ring.until:  # this extension was deleted, so it needs a new name
            return self._extended(replace(ring, generation=ring.generation + 1))
        return [replace(own, floor=floor), *self._extended(replace(ring, until=floor))]
