"""The service's real loop on Kafka in memory, stepped by hand."""

import yaml

from consumer.config.load import load_text
from consumer.query.snapshot import PublishedState
from consumer.service.runner import Requests, Runner
from tests.support.memory_kafka.clients import MemoryKafka


class Node:
    """One process, and those that take its place after a stop or a kill."""

    def __init__(self, cluster, config, role="all"):
        self.cluster, self.role, self.config = cluster, role, config
        self.on_connect = lambda kafka: None
        self.runner = self.kafka = self.published = None

    def start(self):
        self._requests = Requests()
        self.published = PublishedState(self.load())
        clocks = self.cluster.clock.clocks
        self.runner = Runner(
            self.published,
            self.role,
            self._requests,
            self.load,
            lambda: None,
            clocks,
            self._connect,
        )
        return self

    def reload(self, config):
        self.config = config
        self._requests.reload = True

    @property
    def has_reloaded(self):
        return self.published.config == self.load()

    def stop(self):
        if self.runner is not None:
            self.runner.finish()
            self.runner.close()
        self.runner = None

    def kill(self):
        if self.runner is not None:
            self.kafka.is_dead = True
            self.runner.close()
        self.runner = None

    def view(self, window=None, sketch=None, stream=None):
        [view] = [
            each
            for each in self.published.snapshot.windows
            if window in (None, each.name)
            and sketch in (None, each.sketch.name)
            and stream in (None, each.stream)
        ]
        return view

    def volume(self, *names, **more):
        """None if the window has no figure."""
        view = self.view(*names, **more)
        return sum(group.result.volume for group in view.results()) if view.known else None

    def shows(self, *names, **more):
        """The volume, and then the reason of each gap."""
        return self.volume(*names, **more), *map(str, self.view(*names, **more).span.gaps)

    def load(self):
        return load_text(yaml.safe_dump(self.config, sort_keys=False))

    def _connect(self, config):
        self.kafka = MemoryKafka(self.cluster, config.kafka.get("group.id", "sketchwatch"))
        self.on_connect(self.kafka)
        return self.kafka


class Deployment:
    """One instance on a folder; or two ingesting replicas and a serving one on a state topic."""

    def __init__(self, cluster, folder=None, interval="1s"):
        self.cluster = cluster
        self._state = {"path": str(folder)} if folder else {"topic": "state"}
        self._state["interval"] = interval
        roles = ["all"] if folder else ["serve", "all", "ingest"]
        self.nodes = [Node(cluster, None, role) for role in roles]
        self.shows, self.volume, self.view = (
            getattr(self.nodes[0], n) for n in ("shows", "volume", "view")
        )

    def config(self, streams, **more):
        kafka = {"bootstrap.servers": self.cluster.bootstrap}
        return {"kafka": kafka, "state": self._state, "streams": streams, **more}

    def start(self, streams=None, seconds=5, **more):
        for node in self.nodes:
            node.config = self.config(streams, **more) if streams else node.config
            node.start()
        return self.run(seconds)

    def edit(self, streams, seconds=5, **more):
        """Rolls the change out, one node after the other."""
        for node in reversed(self.nodes):
            node.reload(self.config(streams, **more))
            self.run(2 if node is not self.nodes[0] else 0)
        return self.run(seconds)

    def stop(self):
        for node in self.nodes:
            node.stop()

    def run(self, seconds):
        clock = self.cluster.clock
        end = clock.elapsed + seconds * 1000
        while clock.elapsed < end:
            for node in self.nodes:
                if node.runner is not None:
                    node.runner.step()
            clock.sleep(0.1)
        return self

    def skip(self, seconds):
        """Time passes while nothing runs."""
        self.cluster.clock.sleep(seconds)
        return self

    def counted(self, name):
        """One of the ingesting nodes' own counters, added up."""
        metrics = [node.published.metrics for node in self.nodes if node.published.metrics]
        return sum(sum(getattr(each, name).values()) for each in metrics)
