"""The benchmark still runs the service, and its check of answers can fail."""

import numpy as np
import pytest

from benchmarks.service.contenders import run_service
from benchmarks.service.datasets import Dataset, Shape, load
from benchmarks.service.lab import Lab
from benchmarks.service.traffic import Traffic
from benchmarks.service.workloads import WIDE, WrongAnswerError, check

PATHS = {
    "paths": {"type": "frequency", "field": "value.path"},
    "users": {"type": "cardinality", "field": "value.user"},
}
DATASET = Dataset(Shape(), [], 3, {"path": np.array([0, 0, 1]), "user": np.array([4, 5, 5])})
RIGHT = {
    "records": 3,
    "volume": {"paths": 3},
    "top": {"paths": [("/items/0", 2, 2), ("/items/1", 0, 2)]},
    "distinct": {"users": {"": 2}},
}


def test_the_service_is_timed_and_found_right(kafka, tmp_path):
    dataset = load(kafka, Traffic(20_000), Shape(cut_every=100))
    kafka.created_topics.update(dataset.topics)
    timing = run_service(Lab(kafka, tmp_path), dataset, WIDE)
    assert min(timing.seconds, timing.cpu_seconds, timing.peak_memory) > 0


@pytest.mark.parametrize(
    "mistake",
    [
        {"records": 2},
        {"volume": {"paths": 4}},
        {"top": {"paths": [("/items/1", 1, 1)]}},
        {"top": {"paths": [("/items/0", 3, 4), ("/items/1", 1, 1)]}},
        {"distinct": {"users": {"": 3}}},
    ],
)
def test_a_wrong_answer_is_refused(mistake):
    check(RIGHT, PATHS, DATASET)
    with pytest.raises(WrongAnswerError):
        check(RIGHT | mistake, PATHS, DATASET)
