"""The entry point: however a command ends, the user gets a message and an exit status."""

import atexit
import os
import signal
import sys
from contextlib import suppress
from io import TextIOWrapper

from consumer.cli.logs import printable
from consumer.runtime import SketchwatchError

_INTERRUPTED = 130


def program() -> None:
    """`main`, in a process that ends before the interpreter is torn down.

    librdkafka's threads may still be calling into Python or OpenSSL, and would crash on that.
    """
    status = 1

    def leave() -> None:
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
    if sys.argv[1:2] == ["run"]:
        # A request to reload would end a service that is still starting. `serve` lets it in.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
    # NumPy would start a spinning thread for each core, for algebra that is never done here.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal may lack a key's letters
    try:
        # Here, because it takes long enough for Ctrl-C to fall into it.
        from consumer.cli.commands import commands

        commands(prog_name="sketchwatch")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except SketchwatchError as error:
        print("\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"sketchwatch: {printable(str(error))}", file=sys.stderr)
        sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115 - or exiting fails to flush again
        sys.exit(1)
