"""A plain pipeline on sketchwatch's library, with no windows, state or handling of bad records.

It looks at each record's error, partition and timestamp, as any service must.
"""

from collections import defaultdict
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import Message

from benchmarks.service.programs import stopwatch
from benchmarks.service.programs.loops import Narrow, Wide, read
from sketches import FrequencySketch, HyperLogLog

_BATCH = 2000


class Pipeline:
    def __init__(self, is_wide: bool) -> None:
        self._is_wide = is_wide
        self._decode = msgspec.json.Decoder(Wide if is_wide else Narrow).decode
        self._frequent: dict[str, FrequencySketch] = defaultdict(FrequencySketch)
        self._distinct: dict[str, HyperLogLog] = defaultdict(HyperLogLog)
        self._regions: dict[str, HyperLogLog] = defaultdict(lambda: HyperLogLog(12))

    def step(self, messages: list[Message]) -> None:
        def column(name: str) -> pa.Array:
            return pa.array(list(map(attrgetter(name), requests)), pa.large_binary())

        assert not any(map(Message.error, messages))
        np.fromiter(map(Message.partition, messages), np.int32)
        np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64)
        requests = list(map(self._decode, map(Message.value, messages)))
        clients, users = column("ip"), column("user")
        self._frequent["clients"].add_many(clients)
        hashes = self._distinct["users"].hasher.hash_many(users)
        self._distinct["users"].add_hashes(hashes)
        if self._is_wide:
            self._frequent["paths"].add_many(column("path"))
            weights = np.fromiter(map(attrgetter("bytes"), requests), np.float64)
            self._frequent["bandwidth"].add_many(clients, weights)
            self._distinct["devices"].add_many(column("device"))
            regions = pc.dictionary_encode(column("region"))
            codes = regions.indices.to_numpy()
            for code, region in enumerate(regions.dictionary.tolist()):
                self._regions[region.decode()].add_hashes(hashes[codes == code])

    def figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = {
            name: {"": {"volume": s.total, "top": [(key, low, up) for key, up, low in s.top()]}}
            for name, s in self._frequent.items()
        }
        figures |= {name: {"": {"estimate": s.estimate()}} for name, s in self._distinct.items()}
        figures["regions"] = {name: {"estimate": s.estimate()} for name, s in self._regions.items()}
        return {"sketches": figures}


if __name__ == "__main__":
    job = stopwatch.job()
    pipeline = Pipeline(job["loop"] == "wide")
    read(job, _BATCH, pipeline.step, pipeline.figures)
