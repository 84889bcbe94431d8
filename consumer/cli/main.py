"""The entry point: however a command ends, the user gets a message and an exit status."""

import atexit
import os
import signal
import sys
from contextlib import suppress
from io import TextIOWrapper
from typing import TYPE_CHECKING

from consumer.keys import printable
from consumer.runtime import SketchwatchError

if TYPE_CHECKING:
    import click

_INTERRUPTED = 130


def program() -> None:
    """Runs `main`, and ends the process before the interpreter is torn down.

    librdkafka's threads may still be calling into Python or OpenSSL, and would crash on that.
    """
    status = 1

    def leave() -> None:
        """Flushes the output and ends the process at once, before the interpreter is torn down."""
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(status)

    atexit.register(leave)  # first, so that it runs last
    try:
        main()
        status = 0
    except SystemExit as error:
        status = int(error.code or 0)


def main() -> None:
    """Runs the command that the arguments name, and exits with its status."""
    if sys.argv[1:2] == ["run"]:
        # A request to reload would end a service that is still starting. `serve` lets it in.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
    # NumPy would start a spinning thread for each core, for algebra that is never done here.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal may lack a key's letters
    try:
        commands()(prog_name="sketchwatch")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except SketchwatchError as error:
        print("\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"sketchwatch: {printable(str(error))}", file=sys.stderr)
        sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115 - or exiting fails to flush again
        sys.exit(1)


def commands() -> "click.Group":
    """Returns the `sketchwatch` command line with all its subcommands.

    They are imported only now, because importing is slow, and `main` must be ready for a signal.
    """
    import click

    from consumer.cli.check import check
    from consumer.cli.demo import demo
    from consumer.cli.inspect import explain, init
    from consumer.cli.logs import start_logging
    from consumer.cli.options import with_variables
    from consumer.cli.run import run, state
    from consumer.cli.scan import scan
    from consumer.cli.top import top

    @click.group(context_settings={"help_option_names": ["-h", "--help"]})
    @click.version_option(package_name="sketchwatch")
    def sketchwatch() -> None:
        """Hot keys, distinct counts and other sketches of Kafka topics, as Prometheus gauges.

        A variable can stand for a flag: SKETCHWATCH_BROKERS for --brokers, and so on.
        """
        start_logging(level="warning")

    for command in (check, demo, explain, init, run, scan, state, top):
        sketchwatch.add_command(with_variables(command))
    return sketchwatch
