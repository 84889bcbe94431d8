"""The `sketchwatch` command, unchanged but for a stopwatch on the Kafka client's `consume()`.

The service's own counter moves only at checkpoints, which is too coarse for a run of seconds.
The arguments after the job are the command's.
"""

import runpy
import sys
from typing import Any

import confluent_kafka

from benchmarks.service.programs import stopwatch


def time_consumers(topics: frozenset[str], wanted: int) -> None:
    class TimedConsumer(confluent_kafka.Consumer):
        count = 0
        has_last_batch = False

        def consume(self, *arguments: Any, **keywords: Any) -> Any:
            if self.has_last_batch:  # and, asking for more, it is done with that batch
                self.has_last_batch = False
                stopwatch.mark("finish")
            messages = super().consume(*arguments, **keywords)
            if messages and messages[0].topic() in topics:
                if not self.count:
                    stopwatch.mark("start")
                self.count += len(messages)
                # The count takes in end-of-partition events, so the last such mark is the true one.
                if self.count >= wanted:
                    self.has_last_batch = not all(message.error() for message in messages)
            return messages

    confluent_kafka.Consumer = TimedConsumer


if __name__ == "__main__":
    job = stopwatch.job()
    time_consumers(frozenset(job["topics"]), job["records"])
    del sys.argv[1]
    runpy.run_module("consumer", run_name="__main__")
