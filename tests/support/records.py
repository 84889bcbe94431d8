"""Records through a stream that is written as users write it."""

import json
import time

import numpy as np

from consumer.config.load import load_text
from consumer.extract.extractor import Extractor
from consumer.keys import label_of
from consumer.records import ColumnBatch
from consumer.runtime import PendingError
from consumer.survey.skip_log import SkipWatch

SECRET = "a secret that is long enough for tests"


def batch_of(values, keys=None, headers=None, timestamps=None):
    """Values that are not bytes or None are written as JSON."""
    count = len(values)
    return ColumnBatch(
        keys or [None] * count,
        [v if isinstance(v, bytes | None) else json.dumps(v).encode() for v in values],
        headers or [None] * count,
        ["orders"] * count,
        list(range(count)),
        np.array(timestamps or [0] * count, np.int64),
    )


def config_of(sketches, registry=None, **stream):
    """Sketches are frequency sketches unless they say otherwise."""
    typed = {name: {"type": "frequency"} | sketch for name, sketch in sketches.items()}
    document = {"secret": SECRET, "streams": {"test": stream | {"sketches": typed}}}
    if registry:
        document["schema_registry"] = registry
    return load_text(json.dumps(document), needs_kafka=False)


def extractor_of(sketches, **stream):
    config = config_of(sketches, **stream)
    return Extractor(config.streams[0], config)


def answered(call, *arguments):
    """Tries again for as long as a schema is being looked up."""
    while True:
        try:
            return call(*arguments)
        except PendingError:
            time.sleep(0.01)


def hints(extractor, batch, untimed=0):
    """What a scan of this batch would say."""
    extracted = answered(extractor.extract, batch)
    watch = SkipWatch(extractor)
    watch.note(batch, extracted, untimed)
    return list(watch.findings(final=True))


class Taken:
    """What one sketch took from one batch."""

    def __init__(self, extracted, name="it"):
        rows = extracted.rows[name]
        origins = extracted.origins[name]
        self.keys = [label_of(key) for key in rows.keys.to_pylist()]
        self.weights = None if rows.weights is None else rows.weights.tolist()
        self.partners = rows.partners and [label_of(key) for key in rows.partners.to_pylist()]
        self.by = [[label_of(key) for key in column.to_pylist()] for column in rows.by]
        self.origins = list(range(len(rows))) if origins is None else origins.tolist()
        self.skips = {why.value: n for (of, why), n in extracted.skips.items() if of == name}


def take(sketch, values, keys=None, headers=None, **stream):
    """`sketch` is its settings, or only its field."""
    sketch = sketch if isinstance(sketch, dict) else {"field": sketch}
    extractor = extractor_of({"it": sketch}, **stream)
    return Taken(answered(extractor.extract, batch_of(values, keys, headers)))
