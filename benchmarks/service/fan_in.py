"""What each further ingesting replica costs the state topic, and a serving replica."""

import time

import numpy as np
import pyarrow as pa
import yaml

from benchmarks.service.report import print_table
from benchmarks.service.traffic import Traffic
from benchmarks.service.workloads import NARROW
from consumer.config.load import load_text
from consumer.query.snapshot import SnapshotBuilder
from consumer.records import Rows
from consumer.state.checkpoint import Checkpoint, CheckpointIndex, StreamCheckpoint
from consumer.windows.plan import plan_streams
from consumer.windows.writer import PartWriter

_INTERVAL, _CHECKPOINTS, _RECORDS = 5000, 24, 50_000
_START = 1_800_000_000_700


def fan_in(replicas: int) -> None:
    """No broker: the narrow workload's checkpoints go straight to a view. Sketches are full."""
    stream = {"windows": ["1m", "5m", "1h"], "sketches": NARROW}
    text = yaml.safe_dump({"streams": {"web": stream}})
    config = load_text(text, needs_kafka=False)
    [plan] = plan_streams(config, seed=1)
    requests = list(Traffic(_RECORDS).requests())
    columns = {"clients": "ip", "users": "user"}
    rows = {
        name: Rows(pa.array([r[field] for r in requests], pa.binary()))
        for name, field in columns.items()
    }
    writers = [PartWriter(sketch, _INTERVAL) for _ in range(replicas) for sketch in plan.sketches]
    index = CheckpointIndex()
    view, written, spent = SnapshotBuilder([plan], index, 0, config), 0, 0.0
    for number in range(_CHECKPOINTS):
        began = _START + number * _INTERVAL
        times, now = (
            np.linspace(began, began + _INTERVAL, _RECORDS, dtype=np.int64),
            began + _INTERVAL,
        )
        checkpoint = Checkpoint(streams={plan.id: StreamCheckpoint(now, {})})
        for writer in writers:
            writer.buffer.add(rows[writer.plan.spec.name], times, began, {})
            writer.fill(checkpoint, now, seal=False)
        written += sum(len(part.data) for part in checkpoint.parts)
        before = time.process_time()
        index.apply(checkpoint)
        view.add(checkpoint.parts)
        view.build(now)
        spent += time.process_time() - before
    seconds = _CHECKPOINTS * _INTERVAL / 1000 * replicas
    print_table(
        ("replicas", "state written by each", "a serving core, for each"),
        [(str(replicas), f"{written / seconds / 1000:.0f} kB/s", f"{spent / seconds:.2%}")],
    )
