"""A broker that answers late changes when a count shows, and never the count."""

import json
import subprocess
import sys

from tests.support.brokers import replicas, single
from tests.support.rig.protocol import Api
from tests.support.truth import Batches, wait_until_exact

SLOW = 3.5


def test_every_offset_comes_later_than_the_first_timeout(one_node, service, tmp_path):
    """All that look offsets up meet this at once, since each spends its time waiting."""
    batches = Batches(one_node, partitions=2).send(1000)
    shared = replicas(one_node, batches.topic)
    restarting = service(single(one_node, batches.topic), wait=False)
    ingesting = service(shared, wait=False)
    wait_until_exact(batches, restarting, ingesting)
    assert (restarting.stop(), ingesting.stop()) == (0, 0)

    one_node.proxy.hold(Api.LIST_OFFSETS, seconds=SLOW)
    restarting.start(wait=False)
    first_start = service(single(one_node, batches.topic), wait=False)
    flags = ["--json", "--since", "1h", "-b", one_node.proxy.bootstrap, "-t", batches.topic]
    command = [sys.executable, "-m", "consumer", "scan", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tmp_path) as scan:
        try:
            serving = service(shared, "--role", "serve")
            assert serving.scrape().value("sketchwatch_volume") == 1000
            wait_until_exact(batches, restarting, first_start)
            assert json.loads(scan.communicate(timeout=60)[0])["records"] == 1000
        finally:
            scan.kill()
