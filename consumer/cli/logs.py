"""Log lines on standard error, as text or JSON."""

import json
import logging
from datetime import UTC, datetime

_REPEAT_AFTER_SECONDS = 60
_REMEMBERED = 1000


class _Repeats(logging.Filter):
    """Loops retry many times a second, and the same trouble need be told only now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._told: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING or getattr(record, "always", False):
            return True
        message = record.getMessage()
        if record.created - self._told.get(message, 0) < _REPEAT_AFTER_SECONDS:
            return False
        if len(self._told) >= _REMEMBERED:
            self._told.clear()
        self._told[message] = record.created
        return True


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Messages can quote a broker or a record, so nothing in one may pose as a line of its own.
        lines = map(printable, super().format(record).split("\n"))
        return f"{_time(record)} {record.levelname:<7} " + "\n    ".join(lines)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level, message = record.levelname.lower(), super().format(record)
        return json.dumps({"time": _time(record), "level": level, "message": message})


def start_logging(log_format: str = "text", level: str = "info") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    handler.addFilter(_Repeats())
    # Other libraries log request addresses and bodies below this level.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in ("consumer", "librdkafka"):
        logging.getLogger(name).setLevel(level.upper())


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
