"""The decoder for each format's name."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from consumer.config.specs import LocalSchema
from consumer.formats.binary import ScalarDecoder, integer_reader, read_uuid
from consumer.formats.decoder import Decoder, Steps
from consumer.formats.json import JsonDecoder
from consumer.formats.text import PatternDecoder, RawDecoder

Side = Literal["key", "value"]


@dataclass(frozen=True)
class Request:
    """What a decoder has to read."""

    side: Side
    paths: Collection[Steps]
    pattern: str | None = None
    schema: LocalSchema | None = None
    registry: Mapping[str, str | int | float | bool] | None = None


DECODERS: dict[str, Callable[[Request], Decoder]] = {
    "json": lambda request: JsonDecoder(request.paths),
    "text": lambda request: PatternDecoder(request.pattern) if request.pattern else RawDecoder(),
    "int32": lambda _: ScalarDecoder(integer_reader(">i")),
    "int64": lambda _: ScalarDecoder(integer_reader(">q")),
    "uuid": lambda _: ScalarDecoder(read_uuid),
    "hex": lambda _: ScalarDecoder(bytes.hex),
}
