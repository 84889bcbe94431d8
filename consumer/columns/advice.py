"""What to tell a user when a sketch skips nearly every record."""

from consumer.config.specs import Config, Selection, StreamSpec
from consumer.model.batch import Batch
from consumer.model.skips import Skip


def advise(
    stream: StreamSpec, selection: Selection, config: Config, reason: Skip, batch: Batch
) -> str:
    return f"Records are skipped as {reason}; `sketchwatch check --connect` shows their fields."
