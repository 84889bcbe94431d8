"""What /healthz goes by: a loop that only waits is not stalled."""

import pytest

from consumer.runtime import HOUR, steady_clock
from tests.support.rig.waiting import free_port, wait_for
from tests.support.service import config_for, in_this_process


@pytest.mark.parametrize("state", [{}, {"topic": "state"}], ids=["single", "replica"])
def test_the_loop_beats_while_it_waits_for_kafka(kafka, service, tmp_path, state):
    nowhere = {"bootstrap.servers": f"127.0.0.1:{free_port()}"}
    config = config_for(kafka, "t", client=nowhere, state=state or {"path": str(tmp_path)})
    with in_this_process(service(config, start=False)) as published:
        for hours in (1, 2):
            published.steady_clock = lambda hours=hours: steady_clock() + hours * HOUR
            wait_for(lambda: not published.is_stalled)
        assert not published.ready
