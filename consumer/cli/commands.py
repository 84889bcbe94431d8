"""The commands of `sketchwatch`."""

import click

from consumer.cli.check import check
from consumer.cli.demo import demo
from consumer.cli.inspect import explain, init
from consumer.cli.options import with_variables
from consumer.cli.run import run, state
from consumer.cli.scan import scan


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sketchwatch")
def commands() -> None:
    """Hot keys, distinct counts and other sketches of Kafka topics, as Prometheus gauges.

    A variable can stand for a flag: SKETCHWATCH_BROKERS for --brokers, and so on.
    """


for command in (check, demo, explain, init, run, scan, state):
    commands.add_command(with_variables(command))
