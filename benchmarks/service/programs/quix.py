"""Quix Streams with Apache DataSketches. The sketches stay in memory: there is no state store."""

from typing import Any

from quixstreams import Application

from benchmarks.service.programs import stopwatch
from benchmarks.service.programs.tallies import Tallies


def main(job: dict[str, Any]) -> None:
    tallies, count, wanted, wide = Tallies(), 0, job["records"], job["loop"] == "wide"

    def update(request: dict[str, Any]) -> None:
        nonlocal count
        if not count:
            stopwatch.mark("start")
        tallies.clients.update(request["ip"])
        tallies.users.update(request["user"])
        if wide:
            tallies.paths.update(request["path"])
            tallies.bandwidth.update(request["ip"], request["bytes"])
            tallies.devices.update(request["device"])
            tallies.regions[request["region"]].update(request["user"])
        count += 1
        if count == wanted:
            figures = tallies.figures()
            stopwatch.mark("finish")
            stopwatch.answer(records=count, **figures)

    client = job["client"]
    application = Application(
        client.pop("bootstrap.servers"),
        consumer_group=client.pop("group.id"),
        auto_offset_reset="earliest",
        consumer_extra_config=client,
        auto_create_topics=False,
        loglevel="WARNING",
    )
    [topic] = job["topics"]
    application.dataframe(application.topic(topic, value_deserializer="json")).update(update)
    application.run()


if __name__ == "__main__":
    main(stopwatch.job())
