"""A sketch type and a format that the service knows nothing of, each added by one entry.

As a program it is sketchwatch with both. `serve CONFIG` counts the lines of standard input and
serves them as stored panes. `try COMMANDS` takes a JSON object of argument lists, runs them all on
the same standard input, and prints the outcome of each, and the JSON Schema, as one JSON object.
"""

import json
import sys
import threading
from dataclasses import dataclass

from consumer.columns.column import Column
from consumer.formats.catalog import FORMATS, Format
from consumer.formats.decoder import Decoder
from consumer.metric import MetricSpec
from consumer.settings.parsers import setting, share
from consumer.types import SKETCH_TYPES
from consumer.types.base import (
    Aggregator,
    Cost,
    Inputs,
    Size,
    SketchResult,
    TableColumn,
    Tile,
    ValuesByLabel,
    amount_text,
    output,
)
from sketches import DDSketch


@dataclass(frozen=True)
class RanksResult(SketchResult):
    ranks: ValuesByLabel | None = output(
        MetricSpec("rank_value", "The number at a rank.", ("rank",)),
        TableColumn("at", amount_text),
        Tile("Value"),
    )


@dataclass(frozen=True)
class Ranks(Aggregator):
    type = "ranks"
    question = "How large are the numbers?"
    inputs = Inputs(numbers=True)
    result = RanksResult
    merge_settings = ()

    high: float = setting(0.99, share(0.5, 1).doc("The rank to give beside the median."))

    def empty(self):
        return DDSketch(0.001)

    def report(self, state, top):
        ranks = (0.5, self.high) if state.volume else ()
        return RanksResult(state.volume, {f"{r:g}": round(state.sketch.quantile(r)) for r in ranks})

    def cost(self):
        return Cost("every rank is close", Size(8, 8000), Size(8, 8000), series=3)


class PairsDecoder(Decoder):
    """Reads `a=1 b=2`."""

    def decode(self, payloads, batch):
        return Column.of([dict(p.split("=") for p in each.decode().split()) for each in payloads])


def serve(path):
    from consumer.config.load import load_text
    from consumer.config.specs import HttpSpec
    from consumer.query.snapshot import PublishedState
    from consumer.web.server import HttpServer
    from tests.support.workbench import Workbench

    bench = Workbench(config=load_text(path.read_text(), needs_kafka=False))
    lines = sys.stdin.buffer.read().splitlines()
    bench.read(["key"] * len(lines), values=lines)
    bench.checkpoint(later=1000)
    published = PublishedState(bench.config, ready=True)
    published.publish(bench.snapshot())
    with HttpServer(published, HttpSpec(port=0), lambda: bench.now) as server:
        print(server.url, flush=True)
        threading.Event().wait()


def outcome(arguments, stdin):
    from click.testing import CliRunner

    from consumer.cli.main import main

    sys.argv[1:], status = arguments, None
    with CliRunner().isolation(stdin) as (stdout, stderr, _):
        try:
            main()
        except SystemExit as end:
            status = end.code
        sys.stdout.flush()
        sys.stderr.flush()
        return {
            "status": status,
            "out": stdout.getvalue().decode(),
            "err": stderr.getvalue().decode(),
        }


if __name__ == "__main__":
    SKETCH_TYPES.append(Ranks)
    FORMATS["pairs"] = Format(lambda _: PairsDecoder(), has_parts=True)

    # Imported only now, as they would be after the lists with these entries written in.
    from pathlib import Path

    from consumer.config.load import schema_text

    if sys.argv[1] == "serve":
        serve(Path(sys.argv[2]))
    else:
        commands, stdin = json.loads(sys.argv[2]), sys.stdin.read()
        outcomes = {name: outcome(arguments, stdin) for name, arguments in commands.items()}
        print(json.dumps(outcomes | {"schema": schema_text()}))
