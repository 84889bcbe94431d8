"""Boards with known figures, in place of a running service."""

from dataclasses import replace

from consumer.config import specs
from consumer.fields import FieldPath
from consumer.keys import as_bytes
from consumer.masking import Masker
from consumer.query.snapshot import IngestMetrics, PublishedState, Snapshot
from consumer.query.window import BackfillProgress, GroupResult, Span, WindowResult
from consumer.state.checkpoint import GapReason
from consumer.types.cardinality import Cardinality, CardinalityResult
from consumer.types.duplicates import Duplicates, DuplicatesResult
from consumer.types.frequency import Frequency, FrequencyKeyResult, FrequencyResult
from consumer.types.membership import Membership, MembershipResult, Seen
from consumer.types.spread import Spread, SpreadKeyResult, SpreadResult
from consumer.windows.pane import Pane
from consumer.windows.plan import plan_stream

NOW = 1_700_000_303_000
SPAN = Span(NOW - 303_000, NOW - 3000, NOW - 3500)
FILLING = replace(
    SPAN, gaps=(GapReason.BACKFILL, GapReason.RETENTION), backfill=BackfillProgress(750, 0.25, 9000)
)
SECRET = bytes(range(32))

HOSTILE_KEYS = (
    b"\xff",
    b"\xfe",
    "\\xff",
    "",
    'say "hi"',
    "back\\slash",
    "line\nfeed",
    "carriage\rreturn",
    "nul\0",
    "separator\u2028",
    "\x1b[31mred",
    "\u202egnp.exe",
    "<script>document.title='run'</script>",
    "<img src=x onerror=\"document.title='run'\">",
    "a&b=c#d+e%41",
    "__proto__",
    "漢" * 60,
    b"\xff" * 150 + b"1",
    b"\xff" * 150 + b"2",
)


class FixedWindow(WindowResult):
    """A window whose results are simply given."""

    def __init__(self, sketch, window, span, groups):
        (plan,) = plan_stream(specs.StreamSpec("web", (sketch,)), 0, SECRET).sketches
        super().__init__("web", window, span, Pane.merged(plan, []), Masker.of(SECRET, None))
        self.groups = groups

    def each_result(self, top):
        if not self.known:
            return ()
        if top is None:
            return self.groups
        return tuple(
            replace(g, result=replace(g.result, top=g.result.top[:top])) if g.result.top else g
            for g in self.groups
        )

    def query(self, key, labels):
        readings = [g.result for g in self.groups if labels.items() <= g.labels.items()]
        if any(isinstance(reading, MembershipResult) for reading in readings):
            return Seen(as_bytes(key) == b"known", False, True, 0.01)
        if any(reading.top is None for reading in readings):
            return None
        found = [i for r in readings for i in r.top if as_bytes(i.key) == as_bytes(key)]
        return FrequencyKeyResult(
            key, sum(i.estimate for i in found), sum(i.lower_bound for i in found)
        )


def view(name, measure, readings, *, by=None, window="5m", span=SPAN, **selection):
    """`readings` is one reading, or with `by` one for each value of that label."""
    if by:
        selection["by"] = ((by, FieldPath("value", (by,))),)
        groups = [GroupResult({by: v}, v == "us", r) for v, r in readings.items()]
    else:
        groups = [GroupResult({}, False, readings)]
    sketch = specs.SketchSpec(name, measure, specs.Selection(**selection))
    return FixedWindow(sketch, window, span, tuple(groups))


def counted(keys):
    """A frequency reading of these keys, with counts from their number down to 1."""
    top = tuple(FrequencyKeyResult(key, len(keys) - i, len(keys) - i) for i, key in enumerate(keys))
    return FrequencyResult(sum(item.estimate for item in top), 0.0, top=top)


def published_of(*views, metrics=None):
    sketches = tuple(dict.fromkeys(each.sketch for each in views))
    stream = specs.StreamSpec("web", sketches, topics=("requests", "absent", "^logs"))
    published = PublishedState(specs.Config((stream,), secret=SECRET), metrics=metrics, ready=True)
    published.publish(Snapshot(views, {("web", sketch.name): 4096 for sketch in sketches}))
    return published


def fully_published(*more):
    """Has a sketch of every type."""
    clients = (
        FrequencyKeyResult("192.0.2.1", 600.0, 590.0, 0.59, 12.5),
        FrequencyKeyResult("b", 0.25, 0.0, 0.0),
    )
    frequency = Frequency(min_count=0)
    return published_of(
        view("clients", frequency, FrequencyResult(1000.0, 0.01, top=clients)),
        view("clients", frequency, counted(["192.0.2.1"]), window="1m"),
        view("paths", frequency, {"eu": counted(["/a", "/b"]), "us": counted(["/a"])}, by="region"),
        view("users", Cardinality(), {"v1": CardinalityResult(9, 7.0, error=0.0)}, by="app"),
        view(
            "devices",
            Membership(),
            MembershipResult(50, estimate=40.0, new_keys=3.0, false_positive_rate=0.001),
        ),
        view("scanners", Spread(), SpreadResult(80, top=(SpreadKeyResult("s", 70, 61),), floor=2)),
        view("repeats", Duplicates(), DuplicatesResult(200, 0.015, error=0.0)),
        *more,
        metrics=IngestMetrics(
            records={"web": 1234},
            skipped={("web", "clients", "missing"): 5},
            timestamps_replaced={"web": 2},
            lag={("requests", 0): 17, ("requests", 1): 0},
            offsets_lost={("requests", 0): 25},
            offsets_outdated={("requests", 1): 900},
            missing_topics={("web", "absent"): 1},
            checkpoints=60,
            checkpoint_failures=1,
            written_bytes=70_000,
            stored_bytes=9000,
            checkpoint_time=NOW - 1500,
            checkpoint_seconds=0.012,
        ),
    )
