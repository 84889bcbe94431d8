"""The cluster's dashboard, asked of a Prometheus that scrapes config/cluster.yaml."""

import pytest

from tests.support.deploy_files import panel_queries, read_yaml
from tests.support.rig.prometheus import Prometheus
from tests.support.rig.waiting import wait_until_equal


def test_the_cluster_s_dashboard_ranks_the_example_s_topics(kafka, service, supervise, tmp_path):
    hot, even = kafka.create_topic(partitions=4), kafka.create_topic(partitions=2)
    kafka.produce(hot, [{"key": "a", "value": "123", "partition": 0}] * 300)
    kafka.produce(even, [{"key": f"k{n % 10}", "value": "", "partition": n % 2} for n in range(60)])
    config = read_yaml("../config/cluster.yaml") | {"state": {"interval": "500ms"}}
    config["streams"]["cluster"]["topics"] = [hot, even]
    running = service(config, env={"KAFKA_BOOTSTRAP": kafka.bootstrap})
    prometheus = supervise(Prometheus(tmp_path, [running.address])).start()

    def columns(title):
        queries = (
            query.replace("$stream", ".+").replace("$window", "5m")
            for name, query in panel_queries()
            if name == title
        )
        return [{labels.get("topic"): v for labels, v in prometheus.query(q)} for q in queries]

    wait_until_equal(lambda: columns("Most skewed topics"), [{hot: 4, even: 1}])
    assert columns("Hottest keys") == [{hot: 1, even: 0.1}]
    assert columns("Topics watched") + columns("Least read") == [{None: 2}, {None: 1}]
    records, size, *others = columns("Topics")
    assert (records[hot], size[hot]) == pytest.approx((1, 4), rel=0.05)
    assert [column[hot] for column in others] == [4, 4, 1, 1]
