"""Takes one sketch's rows into panes, and turns what those gained into a checkpoint's parts.

`PaneBuffer` holds what has come since the last checkpoint. `PartWriter` decides for each pane
whether to store only its gain, or all that this writer has put into it.
"""

import itertools
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from consumer.records import ColumnCache, Indexes, Rows, Times
from consumer.runtime import MINUTE, NEVER
from consumer.state.checkpoint import Checkpoint, Part, PartKey, PartKind
from consumer.windows.layout import Layout, Ring
from consumer.windows.pane import Pane, dump_pane, load_pane
from consumer.windows.plan import SketchPlan
from sketches.arrays import distinct, run_starts
from sketches.dictionary import CodedKeys, hash_columns, hashes_of
from sketches.grouped import Columns, RowBuffer, concatenated
from sketches.hashing import Hasher

PaneId = tuple[Ring, int]
"""A pane is identified by its ring and its start."""

CHUNK_ROWS = 2**17
"""A merge takes time for each group and each distinct key, which this many rows share."""
MAX_OPEN_PARTS = 24
# A past pane is sealed when its records pause, which frees a backfill's memory. But only so
# often: stragglers would otherwise pile up parts.
_MAX_SEALS = 4
# A backlog opens many of the finest panes between two checkpoints, which the rings hold in fewer.
_ROLL_UP_BYTES = 2 * 2**20
_ROLL_UP_PANES = 8
# A trail may leave this many rows unmerged at a checkpoint. It merges more than that at once,
# because it can then use the codes and hashes that its sketch has just made of the same rows.
_FEW_ROWS = 4000
_BYTES_PER_ROW = 32
_MOST_CHUNK_BYTES = 24 * 2**20  # a merge takes three times the memory of its chunks


class PaneBuffer:
    """This holds what one sketch has taken in since the last checkpoint.

    Rows wait until many have gathered, since each merge has a fixed cost. They are then merged
    into the finest panes only, which are rolled up into the rings now and then.
    """

    def __init__(self, plan: SketchPlan) -> None:
        self._plan = plan
        self._waiting = RowBuffer()
        self._chunks: list[Rows] = []
        """The waiting rows are dictionary-encoded in chunks of a fixed size, which saves memory."""
        self._chunks_per_merge = 1
        self._finest: dict[int, Pane] = {}
        self._changed: dict[PaneId, Pane] = {}

    @property
    def rolled_up_bytes(self) -> int:
        """Returns the bytes of pane changes that await a checkpoint. A backlog makes them grow."""
        return sum(pane.nbytes for pane in self._changed.values())

    def add(self, rows: Rows, times: Times | None, watermark: int, cache: ColumnCache) -> None:
        """Buffers records' keys, weights and labels, to be counted into the panes of `times`.

        No time may be too old for the sketch. Without times, all go into one pane, for `total`.
        """
        columns = Rows(rows.keys, rows.weights, rows.partners, rows.by, times, rows.doubts).columns
        for pieces in self._waiting.add(columns, lambda: CHUNK_ROWS):
            self._chunks.append(self._chunk_of(pieces, cache))
            held = sum(c.nbytes for chunk in self._chunks for c in chunk.columns if c is not None)
            if len(self._chunks) >= self._chunks_per_merge or held >= _MOST_CHUNK_BYTES:
                self._merge_chunks(watermark, cache)
                finest_bytes = sum(pane.nbytes for pane in self._finest.values())
                if finest_bytes >= _ROLL_UP_BYTES and len(self._finest) >= _ROLL_UP_PANES:
                    self._roll_up(watermark)

    def drain(
        self, watermark: int, cache: ColumnCache | None = None, until: int = NEVER
    ) -> dict[PaneId, Pane]:
        """Hands over each unexpired pane's new records to be stored, but none from `until` on."""
        if self._can_wait(until):
            return {}
        self._merge_all(watermark, {} if cache is None else cache)
        held = {start: self._finest.pop(start) for start in list(self._finest) if start >= until}
        self._roll_up(watermark)
        self._finest = held
        changed, self._changed = self._changed, {}
        return changed

    def total(self) -> Pane:
        """Returns one pane of all the records that were added without times, as in a scan."""
        self._merge_all(0, {})
        return Pane.merged(self._plan, list(self._finest.values()))

    def _can_wait(self, until: int) -> bool:
        """Returns whether `drain` can skip its merge, as few records wait, all from `until` on."""
        if until == NEVER or self._waiting.rows > _FEW_ROWS:
            return False
        if self._chunks or self._changed or min(self._finest, default=until) < until:
            return False
        if not self._waiting.pieces:
            return True
        columns = concatenated(self._waiting.pieces)  # one piece takes less memory than many
        self._waiting.pieces = [columns]
        times = Rows.of(columns).times
        return times is not None and bool(times.min() >= until)

    def _merge_all(self, watermark: int, cache: ColumnCache) -> None:
        """Counts all buffered records into the finest panes, without waiting for a full chunk."""
        for pieces in self._waiting.drain():
            self._chunks.append(self._chunk_of(pieces, cache))
        if self._chunks:
            self._merge_chunks(watermark, cache)

    def _chunk_of(self, pieces: Sequence[Columns], cache: ColumnCache) -> Rows:
        """Packs buffered batches into one compact chunk, with keys dictionary-coded or hashed."""
        aggregator = self._plan.aggregator
        keys, *others = zip(*pieces, strict=True)
        hasher = None if aggregator.needs_names else aggregator.hasher
        return Rows.of([_encoded(keys, cache, hasher), *(_encoded(own, cache) for own in others)])

    def _merge_chunks(self, watermark: int, cache: ColumnCache) -> None:
        """Counts the buffered chunks of records into the sketches of the finest panes."""
        rows = Rows.of(map(self._joined, zip(*(c.columns for c in self._chunks), strict=True)))
        self._chunks, pane_bytes = [], 0
        for start, own in self._by_pane(rows, watermark, cache):
            earlier = [self._finest[start]] if start in self._finest else []
            self._finest[start] = Pane.merged(self._plan, earlier, own)
            pane_bytes += self._finest[start].nbytes
        # A merge takes time for all that the panes hold, so large panes wait for more rows.
        self._chunks_per_merge = 1 + pane_bytes // (CHUNK_ROWS * _BYTES_PER_ROW)

    def _joined(self, columns: Sequence[Any]) -> Any:
        """Joins one column, such as the keys, of several buffered chunks into a single column."""
        if len(columns) == 1 or columns[0] is None:
            return columns[0]
        if isinstance(columns[0], np.ndarray):
            return np.concatenate(columns)
        dictionary, codes = CodedKeys.aligned(columns, self._plan.aggregator.hasher)
        return CodedKeys(dictionary, np.concatenate(codes))

    def _by_pane(
        self, rows: Rows, watermark: int, cache: ColumnCache
    ) -> Iterator[tuple[int, Rows]]:
        """Yields the start of each finest pane that the records fall into, with its records."""
        if rows.times is None:
            yield 0, rows
            return
        layout = self._plan.layout
        key = id(rows.times), watermark, *layout.rings
        if key not in cache:  # it holds the times too, so that no others get their id
            cache[key] = rows.times, _rows_of_panes(rows.times, layout, watermark)
        for start, indexes in cache[key][1].items():
            yield start, rows if indexes is None else rows.take(indexes)

    def _roll_up(self, watermark: int) -> None:
        """Merges the finest panes into unstored panes of every length, and drops expired ones."""
        rings = sorted(self._plan.layout.rings, key=lambda ring: ring.length)
        horizons = {ring: ring.horizon(watermark) for ring in rings}
        sources, self._finest = sorted(self._finest.items()), {}
        self._changed = changed = {
            (ring, start): pane
            for (ring, start), pane in self._changed.items()
            if start >= horizons[ring]
        }
        for index, ring in enumerate(rings):
            members: defaultdict[int, list[Pane]] = defaultdict(list)
            for start, pane in sources:
                if horizons[ring] <= start < ring.until:
                    members[ring.pane_of(start)].append(pane)
            gains = [(start, Pane.merged(self._plan, panes)) for start, panes in members.items()]
            for start, gain in gains:
                earlier = [changed[ring, start]] if (ring, start) in changed else []
                changed[ring, start] = Pane.merged(self._plan, [*earlier, gain])
            # The coarser rings are made from this one's fewer panes, where those fit into theirs.
            if all(ring.rolls_up_into(coarser) for coarser in rings[index + 1 :]):
                sources = [each for each in sources if each[0] < horizons[ring]] + gains


def in_counting_order(plans: Iterable[SketchPlan]) -> list[SketchPlan]:
    """Puts the sketches that need the keys' text first, so that the others reuse their hashes."""
    return sorted(plans, key=lambda plan: not plan.aggregator.needs_names)


def _rows_of_panes(times: Times, layout: Layout, watermark: int) -> dict[int, Indexes | None]:
    """Returns the indexes of the `times` in each finest pane, by its start. None means all."""
    first, last = layout.finest_starts(np.array([times.min(), times.max()]), watermark).tolist()
    if first == last:
        return {first: None}
    starts = layout.finest_starts(times, watermark)
    return {
        at: np.flatnonzero(starts == at) for at in distinct(starts[run_starts(starts)]).tolist()
    }


def _encoded(pieces: Sequence[Any], cache: ColumnCache, hasher: Hasher | None = None) -> Any:
    """Joins batches of one column, with keys dictionary-encoded, or hashed if given a hasher.

    A stream's sketches fill their buffers together, so `cache` lets them share the result.
    """
    if pieces[0] is None:
        return None
    known = cache.setdefault((type(pieces[0]), *map(len, pieces)), [])
    for others, their_hasher, column in known:
        if their_hasher in (None, hasher) and all(map(_is_same, pieces, others)):
            return column if hasher is None else hashes_of(column, hasher)
    if isinstance(pieces[0], np.ndarray):
        column = np.concatenate(pieces)
    else:
        column = CodedKeys.of(*pieces) if hasher is None else hash_columns(pieces, hasher)
    known.append((pieces, hasher, column))
    return column


def _is_same(one: Any, other: Any) -> bool:
    """Returns whether two columns of one class and length have the same contents."""
    if one is other:
        return True
    if isinstance(one, np.ndarray):
        return bool(one.dtype == other.dtype and np.array_equal(one, other))
    return bool(one.equals(other))


class _Contribution:
    """This is what one writer remembers of the parts that it has stored for one pane."""

    def __init__(self, plan: SketchPlan) -> None:
        self._plan = plan
        self.parts: list[Part] = []
        """These are the parts that a later one is to replace."""
        self._known: list[Any] = []
        """These are the sketches of its recent parts, sealed ones too."""

    def news(self, gain: Pane) -> Pane:
        """Returns a pane's latest change without keys that are already stored, to save bytes."""
        aggregator = self._plan.aggregator
        if not self._plan.is_thinned or aggregator.beyond is None:
            return gain
        if len(self._known) > 1:
            self._known = [aggregator.merge(self._known)]
        if self._known:
            gain = gain.with_sketch(aggregator.beyond(gain.sketch, self._known[0]))
        self._known.append(gain.sketch)
        return gain

    def forget_known(self) -> None:
        """Forgets which keys are already stored, to free memory. The next write may be larger."""
        self._known = []

    def merged_with(self, gain: Pane | None) -> Pane:
        """Merges this writer's stored deltas of a pane and its unstored `gain` into one pane."""
        panes = [load_pane(self._plan, part.data) for part in self.parts]
        return Pane.merged(self._plan, [*panes, gain] if gain else panes)


def is_brief(ring: Ring, interval: int) -> bool:
    """Returns whether these panes span too few checkpoints to be worth joining their deltas."""
    return ring.length <= 2 * interval


class PartWriter:
    """A writer stores each pane's gain, and joins its parts when it closes or has many.

    It assumes that each checkpoint it filled was stored. If one may not have been, the writer
    must be thrown away: its successor has another id, and so replaces none of its parts.
    """

    def __init__(self, plan: SketchPlan, interval: int) -> None:
        self.plan = plan
        self.buffer = PaneBuffer(plan)
        self._interval = interval
        self._id = secrets.token_hex(8)
        self._numbers = itertools.count()
        self._open: dict[PaneId, _Contribution] = defaultdict(lambda: _Contribution(plan))
        self._seals: Counter[PaneId] = Counter()
        self._last_watermark = 0

    def fill(
        self,
        checkpoint: Checkpoint,
        watermark: int,
        *,
        seal: bool,
        cache: ColumnCache | None = None,
    ) -> None:
        """Adds to the checkpoint what each of the sketch's panes has gained since the last one.

        With `seal`, as before a hand-over or a stop, this writer's deltas of each pane are joined
        for good. A trail (a small sketch for alerts) stores each minute once, when that ends. So a
        crash costs it part of one minute, which alerts allow for.
        """
        until = watermark - watermark % MINUTE if self.plan.is_trail and not seal else NEVER
        gains = self.buffer.drain(watermark, cache, until)
        self._forget_expired(watermark)
        for pane_id in {**self._open, **gains}:
            ring, start = pane_id
            gain, contribution = gains.get(pane_id), self._open[pane_id]
            if is_brief(ring, self._interval):
                if gain:
                    self._add(checkpoint, pane_id, contribution.news(gain), PartKind.SEALED)
                if not gain or ring.end_of(start) <= watermark:
                    del self._open[pane_id]
            elif seal or self._closes(pane_id, watermark, is_idle=gain is None):
                self._replace(checkpoint, pane_id, gain, PartKind.SEALED)
                self._seals[pane_id] += 1
            elif not gain:
                contribution.forget_known()
            elif len(contribution.parts) >= MAX_OPEN_PARTS:
                self._replace(checkpoint, pane_id, gain, PartKind.WHOLE)
            else:
                self._add(checkpoint, pane_id, contribution.news(gain), PartKind.DELTA)
        self._last_watermark = watermark

    def _forget_expired(self, watermark: int) -> None:
        """Forgets what was stored of the panes that no window needs any more."""
        horizons = {ring: ring.horizon(watermark) for ring in self.plan.layout.rings}
        for by_pane in self._open, self._seals:
            for ring, start in [(r, start) for r, start in by_pane if start < horizons[r]]:
                del by_pane[ring, start]

    def _closes(self, pane_id: PaneId, watermark: int, is_idle: bool) -> bool:
        """Returns whether it is time to join this writer's stored deltas of a pane for good.

        That is when the watermark has just passed the pane, and a limited number of times later,
        when records for it pause. A trail (a small sketch for alerts) does not wait for a pause.
        """
        ring, start = pane_id
        end = ring.end_of(start)
        if end > self._last_watermark:
            return end <= watermark
        return (is_idle or self.plan.is_trail) and self._seals[pane_id] < _MAX_SEALS

    def _replace(
        self, checkpoint: Checkpoint, pane_id: PaneId, gain: Pane | None, kind: PartKind
    ) -> None:
        """Replaces this writer's stored deltas of a pane with one merge of them and `gain`."""
        contribution = self._open.pop(pane_id)
        checkpoint.retired += [part.key for part in contribution.parts]
        pane = contribution.merged_with(gain)
        if kind == PartKind.WHOLE:  # it starts a new contribution, to which all of it is news
            pane = self._open[pane_id].news(pane)
        self._add(checkpoint, pane_id, pane, kind)

    def _add(self, checkpoint: Checkpoint, pane_id: PaneId, pane: Pane, kind: PartKind) -> None:
        """Adds a pane's data to the checkpoint, under a key that has never been used."""
        ring, start = pane_id
        key = PartKey(self.plan.id, ring.name, start, self._id, next(self._numbers))
        part = Part(key, kind, dump_pane(pane.without_light_keys() if self.plan.is_trail else pane))
        checkpoint.parts.append(part)
        if kind != PartKind.SEALED:
            self._open[pane_id].parts.append(part)
