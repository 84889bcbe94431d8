"""The commands of `sketchwatch`."""

import click

from consumer.cli.check import check
from consumer.cli.demo.command import demo
from consumer.cli.run import run
from consumer.cli.scan import scan
from consumer.cli.state import state


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sketchwatch")
def commands() -> None:
    """Hot keys, distinct counts and other sketches of Kafka topics, as Prometheus gauges."""


commands.add_command(check)
commands.add_command(demo)
commands.add_command(run)
commands.add_command(scan)
commands.add_command(state)
