"""Brokers may all come back at new addresses, which only the bootstrap servers lead to."""

from tests.support.replicas import replica_config
from tests.support.rig.kraft import KraftBroker
from tests.support.rig.waiting import free_port
from tests.support.service import config_for
from tests.support.truth import Batches, check_counts_on


def test_both_kinds_of_deployment_find_a_broker_that_has_moved(tmp_path, supervise, service):
    broker = supervise(KraftBroker(tmp_path, listeners={"CLIENTS": "PLAINTEXT"})).start()
    old, new = broker.addresses["CLIENTS"], f"127.0.0.1:{free_port()}"
    batches = Batches(broker).send(100)
    configs = config_for(broker, batches.topic), replica_config(broker, batches.topic)
    for config in configs:
        config["kafka"]["bootstrap.servers"] = f"{old},{new}"
    services = list(map(service, configs))
    check_counts_on(batches, *services)
    broker.stop()
    broker.addresses["CLIENTS"] = new
    broker.start()
    check_counts_on(batches.send(100), *services)
