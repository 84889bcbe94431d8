"""`sketchwatch run`, which is the service, and `sketchwatch state`, which shows what it stored."""

import gc
import logging
import signal
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import click
from rich.filesize import decimal
from rich.table import Table

from consumer.cli.logs import start_logging
from consumer.cli.options import Source, plain_console, source_options
from consumer.cli.stop_deadline import STOP_SIGNALS, enforce_stop_deadline
from consumer.config.load import parse_listen
from consumer.config.specs import Config
from consumer.kafka.confluent import ConfluentKafka
from consumer.query.snapshot import PublishedState
from consumer.runtime import SECOND, Clocks, UsageError
from consumer.service.inspection import Inspection, delete_set_aside, inspect, stored_name
from consumer.service.runner import Requests, Role, Runner
from consumer.state.cleanup import unused_rings
from consumer.state.store import FORMAT_VERSION
from consumer.web.server import HttpServer
from consumer.windows.plan import SET_ASIDE_FOR, RingId

log = logging.getLogger(__name__)


@click.command()
@source_options()
@click.option("--listen", metavar="HOST:PORT", help="Where to serve HTTP, whatever the file says.")
@click.option(
    "--role",
    type=click.Choice(["all", "ingest", "serve"]),
    default="all",
    show_default=True,
    help="For replicas: only count records, or only show results.",
)
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text")
@click.option("--log-level", type=click.Choice(["debug", "info", "warning"]), default="info")
def run(source: Source, listen: str | None, role: Role, log_format: str, log_level: str) -> None:
    """Run the service, from a file or from -b and -t alone."""

    def load() -> Config:
        """Reads the configuration at a start or a reload, with --listen overriding its address."""
        config = source.load()
        if listen is None:
            return config
        host, port = parse_listen(listen)
        return replace(config, http=replace(config.http, host=host, port=port))

    start_logging(log_format, log_level, queued=True)
    reload = load if source.path else None
    serve(load(), role, reload=reload, log_format=log_format, flags=source.flags)


def serve(
    config: Config,
    role: Role = "all",
    *,
    reload: Callable[[], Config] | None = None,
    on_ready: Callable[[str], None] | None = None,
    log_format: str = "text",
    flags: Sequence[str] = (),
) -> None:
    """Runs the service until SIGINT or SIGTERM. `on_ready` is given the URL of its page."""
    if role != "all" and config.state.topic is None:
        raise UsageError(f"--role {role} is for replicas. Set state.topic, or leave --role out.")
    requests, published = Requests(), PublishedState(config, flags=flags)
    enforce_stop_deadline(log_format)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: setattr(requests, "stop", True))
    signal.signal(signal.SIGHUP, lambda *_: setattr(requests, "reload", True))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGHUP})
    # A batch is thousands of short-lived objects, none in a cycle, so collecting often is waste.
    gc.freeze()
    gc.set_threshold(50_000)

    with HttpServer(published, config.http) as server:

        def announce() -> None:
            log.info("Ready.")
            if on_ready is not None:
                on_ready(server.url)

        log.info("Serving on %s.", server.url)
        Runner(published, role, requests, reload, announce).run()
    log.info("Stopped.")


@click.command()
@source_options()
@click.option(
    "--delete",
    "to_delete",
    multiple=True,
    metavar="ID",
    help="Delete this state, which is set aside, or `all` that is. Stop a single instance first.",
)
def state(source: Source, to_delete: tuple[str, ...]) -> None:
    """Describe the stored checkpoint, and what is set aside. Safe while the service runs."""
    config, clocks = source.load(), Clocks()
    kafka = ConfluentKafka(config)
    stored = inspect(config, kafka, clocks)
    set_aside: defaultdict[str, list[RingId]] = defaultdict(list)
    for ring in sorted(unused_rings(stored.index, stored.streams)):
        set_aside[ring.sketch].append(ring)
    console = plain_console()
    if to_delete:
        ids = set(set_aside if "all" in to_delete else to_delete)
        if unknown := sorted(ids - set_aside.keys()):
            raise UsageError(
                f"No state {unknown[0]} is set aside. Without --delete, all is listed."
            )
        delete_set_aside(config, kafka, clocks, ids)
        for id in sorted(ids):
            console.print(f"Deleted what was set aside of {stored_name(stored.index, id)}, {id}.")
        return
    size = decimal(sum(stored.index.sizes.values()))
    console.print(f"The state in {stored.place} has {size} of panes.")
    console.print(f"This release writes format version {FORMAT_VERSION}.")
    console.print(_sketch_table(stored))
    if set_aside:
        console.print(_set_aside_table(stored, set_aside))
    console.print(_offset_table(stored))


def _sketch_table(stored: Inspection) -> Table:
    """Returns a table of the configured sketches, with how much each has stored."""
    table = _table("stream", "sketch", "type", "windows end", "id", "panes", "bytes")
    for stream in stored.streams:
        for sketch in stream.sketches:
            id, known = sketch.id, stored.index.streams.get(stream.id)
            end = _time(known.watermark) if known and id in stored.index.sketches else "not started"
            size = _size(stored, (ring for ring in stream.rings if ring.sketch == id))
            names = stream.spec.name, sketch.spec.name, sketch.spec.aggregator.type
            table.add_row(*names, end, id, *size)
    return table


def _set_aside_table(stored: Inspection, rings: dict[str, list[RingId]]) -> Table:
    """Returns a table of the stored sketches that the configuration no longer uses, with expiry."""
    table = _table("set aside", "last used", "kept until", "id", "panes", "bytes")
    for id, own in rings.items():
        last = max((stored.index.sketches[id].rings[r.ring] for r in own), key=lambda r: r.used_at)
        until = _time(last.set_aside_at + SET_ASIDE_FOR) if last.is_set_aside else "a week from use"
        table.add_row(
            stored_name(stored.index, id), _time(last.used_at), until, id, *_size(stored, own)
        )
    return table


def _offset_table(stored: Inspection) -> Table:
    """Returns a table of how far each partition has been read."""
    table = _table("topic", "partition", "next offset", "read up to", "to backfill")
    for (topic, number), at in sorted(stored.index.partitions.items()):
        times = [stream.watermark for stream in at.streams.values() if not stream.is_idle]
        reached = _time(min(times)) if times else "idle"
        unread = [sum(each.remaining for each in feed.backfills) for feed in at.active_feeds()]
        backfill = max(unread, default=0)
        table.add_row(topic, str(number), str(at.position.offset), reached, f"{backfill:,}")
    return table


def _size(stored: Inspection, rings: Iterable[RingId]) -> tuple[str, str]:
    """Returns two table cells: how many stored panes belong to `rings`, and their bytes."""
    wanted = set(rings)
    sizes = {key: size for key, size in stored.index.sizes.items() if key[:2] in wanted}
    return f"{len({key[:3] for key in sizes}):,}", f"{sum(sizes.values()):,}"


def _table(*columns: str) -> Table:
    return Table(*columns, box=None, padding=(0, 2, 0, 0), title=" ")


def _time(moment: int) -> str:
    return datetime.fromtimestamp(moment // SECOND, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
