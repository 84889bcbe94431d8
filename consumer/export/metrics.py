"""The answer to a scrape."""

import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from weakref import WeakKeyDictionary

from prometheus_client import Metric, ProcessCollector
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample as Series

from consumer.export import catalog
from consumer.export.messages import Request, Response
from consumer.export.rhythm import Rhythm
from consumer.export.samples import Sample, health_samples, lag_samples, lasting_samples
from consumer.model.clock import Clock
from consumer.view.board import Board
from consumer.view.snapshot import Snapshot

Encoder = Callable[[Collector], bytes]

_FORMATS_KEPT = 4
_OPENMETRICS_END = b"# EOF\n"


class _Samples(Collector):
    """Sorts samples into the declared families, and adds what other collectors have."""

    def __init__(self, samples: Iterable[Sample], *others: Collector) -> None:
        self._samples = samples
        self._others = others

    def collect(self) -> Iterator[Metric]:
        by_name: defaultdict[str, list[Series]] = defaultdict(list)
        for name, labels, value in self._samples:
            if value is not None:
                by_name[name].append(Series(f"sketchwatch_{name}", labels, value))
        for declared in catalog.ALL:
            if declared.name in by_name:
                name = declared.full_name.removesuffix("_total")
                family = Metric(name, declared.meaning, declared.kind)
                family.samples = by_name[declared.name]
                yield family
        for other in self._others:
            yield from other.collect()


class _Opening:
    """The part of a scrape that one snapshot fixes."""

    def __init__(self, snapshot: Snapshot, encode: Encoder) -> None:
        self.text = encode(_Samples(lasting_samples(snapshot))).removesuffix(_OPENMETRICS_END)

    @cached_property
    def deflated(self) -> "tuple[bytes, zlib._Compress]":
        compressor = zlib.compressobj(level=1, wbits=zlib.MAX_WBITS | 16)
        return compressor.compress(self.text), compressor

    def gzipped_with(self, rest: bytes) -> bytes:
        start, compressor = self.deflated
        compressor = compressor.copy()
        return start + compressor.compress(rest) + compressor.flush()


class Scrapes:
    """Renders the sketches once for each snapshot, and what changes with time for each scrape."""

    def __init__(self, board: Board, clock: Clock) -> None:
        self._board = board
        self._clock = clock
        self._process = ProcessCollector(registry=None)
        self._lock = threading.Lock()
        self._openings: WeakKeyDictionary[Snapshot, dict[str, _Opening]] = WeakKeyDictionary()
        self._rhythm = Rhythm()
        self._last_snapshot_at = 0
        self._last_format = choose_encoder("")
        board.preparers.append(self._prepare)

    def __call__(self, request: Request) -> Response:
        self._last_format = encode, content_type = choose_encoder(request.header("Accept"))
        with self._lock:
            snapshot, health, now = self._board.snapshot, self._board.health, self._clock()
            self._rhythm.note(now)
            opening = self._opening(snapshot, encode, content_type)
            samples: Iterable[Sample] = lag_samples(snapshot, now)
            if health:
                samples = chain(samples, health_samples(health, self._board.config, now))
            rest = encode(_Samples(samples, self._process))
            if request.takes_gzip:
                return Response(opening.gzipped_with(rest), content_type, gzipped=True)
        return Response(opening.text + rest, content_type)

    def _prepare(self, snapshot: Snapshot) -> None:
        """A scrape that has to render shares the interpreter with counting, and is far slower."""
        now = self._clock()
        # How long this snapshot may be shown. With many writers, that is less than an interval.
        life = min(now - self._last_snapshot_at, self._board.config.state.interval)
        self._last_snapshot_at = now
        if self._rhythm.expects(now, within=3 * life // 2):
            _ = self._opening(snapshot, *self._last_format).deflated

    def _opening(self, snapshot: Snapshot, encode: Encoder, content_type: str) -> _Opening:
        openings = self._openings.setdefault(snapshot, {})
        if content_type not in openings:
            if len(openings) > _FORMATS_KEPT:
                openings.clear()
            openings[content_type] = _Opening(snapshot, encode)
        return openings[content_type]
