"""Finds the stored state that each stream and sketch of a configuration goes on with.

State is recognised by its *definition*: the settings that say what it holds, without names, topics
or windows. Its id is the fingerprint that it was begun with, and stays through any later edit.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, product, takewhile
from typing import NamedTuple, TypeVar

from consumer.config.specs import Config, SketchSpec, StreamSpec
from consumer.fields import Call, Field
from consumer.settings.fields import paths_of
from consumer.state.checkpoint import (
    CheckpointIndex,
    RingCheckpoint,
    SketchCheckpoint,
    StreamCheckpoint,
)
from consumer.windows.layout import Ring
from consumer.windows.plan import (
    SET_ASIDE_FOR,
    SketchPlan,
    StreamPlan,
    field_digest,
    plan_stream,
    plan_streams,
    sketch_fingerprint,
    stream_fingerprint,
)

Plan = TypeVar("Plan", StreamPlan, SketchPlan)
Stored = TypeVar("Stored", StreamCheckpoint, SketchCheckpoint)
PlainPath = tuple[str | int | None, ...]


class _StreamLikeness(NamedTuple):
    """Compared in this order, and higher is better."""

    same_name: bool
    same_topics: bool
    same_exclusions: bool
    shared_sketches: int
    same_fingerprint: bool
    seniority: int


class _SketchLikeness(NamedTuple):
    same_name: bool
    shared_rings: int
    same_fingerprint: bool


def plan_on_state(
    config: Config, seed: int, index: CheckpointIndex, now: int
) -> tuple[StreamPlan, ...]:
    """Every replica that has the same file and the same stored state gets the same plans."""
    plans = (_with_former_ids(p, seed, config.secret, index) for p in plan_streams(config, seed))
    streams = [_defined(plan, seed, config.secret) for plan in plans]
    definitions: defaultdict[str, set[str]] = defaultdict(set)
    for sketch in index.sketches.values():
        definitions[sketch.stream].add(sketch.definition)
    ids = _match(streams, index.streams, partial(_stream_likeness, definitions), set())
    taken: set[str] = set()
    return tuple(
        _on_state(replace(stream, fingerprint=id), index, now, taken)
        for stream, id in zip(streams, ids, strict=True)
    )


def sketch_checkpoint(
    stream: StreamPlan,
    sketch: SketchPlan,
    stored: StreamCheckpoint,
    index: CheckpointIndex,
    now: int,
) -> SketchCheckpoint:
    earlier, needed = index.sketches.get(sketch.fingerprint), dict(sketch.needed_keeps)

    def ring_checkpoint(ring: Ring) -> RingCheckpoint:
        before = earlier.rings.get(ring.name) if earlier else None
        is_shortened = needed[ring.pane_name] < ring.keep
        shortened_at = ((before and before.shortened_at) or now) if is_shortened else 0
        floor = ring.horizon(stored.watermark)
        return RingCheckpoint(floor, stored.clock_epoch, now, ring.keep, shortened_at)

    spec = sketch.spec
    clear = [field for _, field in spec.selection.by]
    if spec.aggregator.key_result and not spec.selection.redact:
        clear.append(spec.selection.key)
    return SketchCheckpoint(
        stream.fingerprint,
        {ring.name: ring_checkpoint(ring) for ring in sketch.layout.rings},
        spec.name,
        sketch.definition,
        _by(spec),
        tuple(path for field in clear for path in plain_paths(field)),
        sketch.first_rings,
    ).after(earlier)


def plain_paths(field: Field) -> Iterator[PlainPath]:
    """The places in a record that a field reads, before any of its steps work on them."""
    for path in paths_of(field):
        steps = takewhile(lambda step: not isinstance(step, Call), path.steps)
        yield path.root, *(step if isinstance(step, str | int) else None for step in steps)


def shares_topics(stream: StreamSpec, stored: StreamCheckpoint) -> bool:
    return any(map(stream.reads, stored.topics)) or bool({*stream.topics} & {*stored.subscription})


def _with_former_ids(
    stream: StreamPlan, seed: int, secret: bytes | None, index: CheckpointIndex
) -> StreamPlan:
    """Format 1 may have been begun without the `message` that a file of several now needs."""
    spec = stream.spec
    choices = (
        (each, each and replace(each, message=None)) for each in (spec.schema, spec.key_schema)
    )
    for schema, key_schema in product(*choices):
        former = replace(spec, schema=schema, key_schema=key_schema)
        stored = index.streams.get(stream_fingerprint(former))
        if stored and not stored.definition and stream.fingerprint not in index.streams:
            return replace(plan_stream(former, seed, secret), spec=spec)
    return stream


def _defined(stream: StreamPlan, seed: int, secret: bytes | None) -> StreamPlan:
    bare = replace(stream.spec, name="", topics=(), exclude_topics=())

    def defined(sketch: SketchPlan) -> SketchPlan:
        spec = replace(_with_by(sketch.spec, sorted(_by(sketch.spec))), name="")
        definition = sketch_fingerprint(
            bare, spec, sketch.aggregator.merge_settings, (), seed, secret
        )
        rings = tuple(ring.name for ring in sketch.layout.rings)
        keeps = tuple((ring.name, ring.keep) for ring in sketch.layout.rings)
        return replace(sketch, definition=definition, first_rings=rings, needed_keeps=keeps)

    sketches = tuple(map(defined, stream.sketches))
    return replace(stream, sketches=sketches, definition=stream_fingerprint(bare))


def _on_state(stream: StreamPlan, index: CheckpointIndex, now: int, taken: set[str]) -> StreamPlan:
    stored = index.streams.get(stream.fingerprint)
    watermark = max(now - stream.spec.lateness, stored.watermark if stored else 0)

    def on_state(sketch: SketchPlan, id: str) -> SketchPlan:
        known = index.sketches.get(id)
        rings = (_kept_as_before(ring, known, now) for ring in sketch.layout.rings)
        layout = sketch.layout.with_rings(rings).extended(partial(index.floor, id), watermark)
        sketch = replace(sketch, fingerprint=id, layout=layout)
        if known and known.definition:
            spec = _with_by(sketch.spec, known.by)
            return replace(sketch, spec=spec, first_rings=known.first_rings)
        return sketch

    ids = _match(stream.sketches, index.sketches, partial(_sketch_likeness, stream), taken)
    sketches = tuple(map(on_state, stream.sketches, ids))
    spec = replace(stream.spec, sketches=tuple(sketch.spec for sketch in sketches))
    return replace(stream, spec=spec, sketches=sketches)


def _kept_as_before(ring: Ring, sketch: SketchCheckpoint | None, now: int) -> Ring:
    """A longer window that is removed may come back, so its panes stay for a while."""
    stored = sketch.rings.get(ring.name) if sketch else None
    if stored is None or 0 < stored.shortened_at < now - SET_ASIDE_FOR:
        return ring
    return ring.keeping(max(ring.keep, stored.keep))


def _match(
    plans: Sequence[Plan],
    stored: Mapping[str, Stored],
    likeness: Callable[[Plan, str, Stored], tuple[int, ...] | None],
    taken: set[str],
) -> list[str]:
    """An id for each plan. The best pairs go first, and no state is given twice."""
    pairs = [
        (score, id, number)
        for number, plan in enumerate(plans)
        for id, state in stored.items()
        if (score := likeness(plan, id, state)) is not None
    ]
    ids: dict[int, str] = {}
    for _, id, number in sorted(pairs, reverse=True):
        if number not in ids and id not in taken:
            ids[number] = id
            taken.add(id)
    for number, plan in enumerate(plans):
        if number not in ids:
            fresh = (f"{plan.fingerprint}-{n}" if n else plan.fingerprint for n in count())
            ids[number] = next(id for id in fresh if id not in stored and id not in taken)
            taken.add(ids[number])
    return [ids[number] for number in range(len(plans))]


def _stream_likeness(
    definitions: Mapping[str, set[str]], plan: StreamPlan, id: str, stored: StreamCheckpoint
) -> _StreamLikeness | None:
    """None for another stream. One with another name and other topics too must not mix with it."""
    spec, same_fingerprint = plan.spec, id == plan.fingerprint
    if not stored.definition:  # format 1 has only the fingerprint, which covers all the rest
        return (
            _StreamLikeness(True, True, True, len(plan.sketches), True, 0)
            if same_fingerprint
            else None
        )
    if stored.definition != plan.definition:
        return None
    same_topics = {*spec.topics} == {*stored.subscription}
    same_name = spec.name == stored.name and shares_topics(spec, stored)
    if not (same_name or same_topics or same_fingerprint):
        return None
    return _StreamLikeness(
        same_name,
        same_topics,
        same_exclusions={*spec.exclude_topics} == {*stored.exclusions},
        shared_sketches=sum(sketch.definition in definitions[id] for sketch in plan.sketches),
        same_fingerprint=same_fingerprint,
        seniority=-stored.began_at,
    )


def _sketch_likeness(
    stream: StreamPlan, plan: SketchPlan, id: str, stored: SketchCheckpoint
) -> _SketchLikeness | None:
    """None for another sketch. Its feeds are kept under its stream, so it cannot leave that."""
    if stored.stream not in (stream.fingerprint, ""):
        return None
    same_fingerprint = id == plan.fingerprint
    if not stored.definition:
        return _SketchLikeness(True, len(plan.layout.rings), True) if same_fingerprint else None
    if stored.definition != plan.definition:
        return None
    shared_rings = sum(ring.name in stored.rings for ring in plan.layout.rings)
    return _SketchLikeness(stored.name == plan.spec.name, shared_rings, same_fingerprint)


def _by(sketch: SketchSpec) -> tuple[str, ...]:
    return tuple(field_digest(field) for _, field in sketch.selection.by)


def _with_by(sketch: SketchSpec, order: Sequence[str]) -> SketchSpec:
    left = list(zip(_by(sketch), sketch.selection.by, strict=True))
    by = [left.pop([digest for digest, _ in left].index(wanted))[1] for wanted in order]
    return replace(sketch, selection=replace(sketch.selection, by=tuple(by)))
