"""Reads stored state without taking part in it."""

from contextlib import closing
from dataclasses import dataclass

from consumer.config.specs import Config
from consumer.kafka.clients import Clients
from consumer.kafka.cluster import Cluster
from consumer.model.clock import MINUTE, Clock
from consumer.model.errors import SketchwatchError, UnavailableError
from consumer.stores.database import FILE_NAME, Database
from consumer.stores.topic import TopicStore
from consumer.stores.topic_settings import prepare
from consumer.windows.ledger import Ledger
from consumer.windows.plan import StreamPlan, plan_streams

_PATIENCE = MINUTE


@dataclass(frozen=True)
class StoredState:
    place: str
    streams: tuple[StreamPlan, ...]
    ledger: Ledger


def read_state(config: Config, clock: Clock) -> StoredState:
    if config.state.topic is not None:
        return _read_topic(config, config.state.topic, clock)
    path = config.state.path / FILE_NAME
    if not path.exists():
        raise SketchwatchError(f"There is no checkpoint at {path}. `sketchwatch run` makes one.")
    with closing(Database(path)) as database:
        contents = database.read()
    ledger = Ledger()
    ledger.apply(contents.state)
    return StoredState(str(path), plan_streams(config, contents.seed), ledger)


def _read_topic(config: Config, name: str, clock: Clock) -> StoredState:
    clients, ledger = Clients(config), Ledger()
    cluster = Cluster(clients)
    topic = prepare(cluster, name, reach=0, create=False)
    with closing(TopicStore(clients, cluster, topic, config.state, None, clock)) as store:
        last_change = clock()
        while not store.is_current:
            for checkpoint in store.changes(0.1):
                ledger.apply(checkpoint)
                last_change = clock()
            if clock() - last_change > _PATIENCE:
                raise UnavailableError(f"State topic {name} could not be read to its end.")
    return StoredState(f"Topic {name}", plan_streams(config, store.seed), ledger)
