"""Short ways to load a part of a configuration."""

import pytest

from consumer.config.load import load_text
from consumer.runtime import UsageError

STREAMS = "streams: {s: {topics: t}}\n"


def refusal(load, *arguments, **options):
    with pytest.raises(UsageError) as caught:
        load(*arguments, **options)
    return str(caught.value)


def stream_of(settings):
    return load_text(f"secret: s\nstreams: {{s: {{{settings}}}}}", needs_kafka=False).streams[0]


def sketch_of(settings, kind="frequency"):
    return stream_of(f"sketches: {{k: {{type: {kind}, {settings}}}}}").sketches[0]


def with_kafka(*lines):
    properties = "".join(f"  {line}\n" for line in ("bootstrap.servers: localhost:9092", *lines))
    return load_text(f"kafka:\n{properties}{STREAMS}")
