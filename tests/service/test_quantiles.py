"""Quantiles keep their guarantee through stored state, and when replicas' counts are merged."""

import math
import random

import pytest

from tests.support.service import record

QUANTILES = [0, 0.01, 0.5, 0.9, 0.99, 0.999, 1]
SKETCH = {"type": "quantile", "field": "value.ms", "by": "value.route", "quantiles": QUANTILES}
STREAMS = {"s": {"topics": "t", "windows": ["1h"], "sketches": {"latency": SKETCH}}}


def test_heavy_tails_stay_within_the_error_through_a_stop_and_a_crash(memory, deployment):
    memory.create_topic(4, name="t")
    draw, numbers = random.Random(1), {"a": [], "b": []}

    def produce(scale):
        """Each partition and each stretch has a scale of its own, so none can go missing unseen."""
        for partition in range(4):
            for route, seen in numbers.items():
                some = [scale * 3**partition * draw.paretovariate(0.8) for _ in range(251)]
                some = some if route == "a" else [number - 50 for number in some]
                values = ({"route": route, "ms": number} for number in some)
                memory.produce("t", [record("k", each, partition=partition) for each in values])
                seen += some

    def forget_the_records():
        for partition, end in memory.end_offsets("t").items():
            memory.delete_records("t", end, partition)

    produce(1)
    deployment.start(STREAMS).stop()
    forget_the_records()
    produce(10)
    deployment.start()
    forget_the_records()
    produce(0.1)
    deployment.run(0.2)
    for node in deployment.nodes:
        node.kill()
    view = deployment.start(seconds=15).view()

    assert not view.span.gaps
    results = {group.labels["route"]: group.result for group in view.results()}
    assert results.keys() == numbers.keys()
    for route, result in results.items():
        ordered = sorted(numbers[route])
        exact = [ordered[max(math.ceil(q * len(ordered)) - 1, 0)] for q in QUANTILES]
        assert result.volume == len(ordered)
        assert list(dict(result.quantiles).values()) == pytest.approx(exact, rel=0.01)
