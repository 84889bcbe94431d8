"""Log lines on standard error, as text or JSON."""

import atexit
import io
import json
import logging
import os
import select
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime

from consumer.keys import printable

_REPEAT_AFTER_SECONDS = 60
_MAX_REMEMBERED = 1000
_MAX_QUEUED_BYTES = 2**20
_DRAIN_SECONDS = 2


class _RepeatFilter(logging.Filter):
    """This filter lets the same warning through once a minute, since loops retry far more often."""

    def __init__(self) -> None:
        super().__init__()
        self._logged_at: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        """Tells whether to log a record. One with `extra={"always": True}` is never held back."""
        if record.levelno < logging.WARNING or getattr(record, "always", False):
            return True
        message = record.getMessage()
        if record.created - self._logged_at.get(message, 0) < _REPEAT_AFTER_SECONDS:
            return False
        if len(self._logged_at) >= _MAX_REMEMBERED:
            self._logged_at.clear()
        self._logged_at[message] = record.created
        return True


class _TextFormatter(logging.Formatter):
    """This writes the time, the level and the message, whose further lines are indented."""

    def format(self, record: logging.LogRecord) -> str:
        # Messages can quote a broker or a record, so nothing in one may pose as a line of its own.
        lines = map(printable, super().format(record).split("\n"))
        return f"{_time(record)} {record.levelname:<7} " + "\n    ".join(lines)


class _JsonFormatter(logging.Formatter):
    """This writes each record as one JSON object on one line."""

    def format(self, record: logging.LogRecord) -> str:
        level, message = record.levelname.lower(), super().format(record)
        return json.dumps({"time": _time(record), "level": level, "message": message})


class _QueuedStderr(io.TextIOBase):
    """This stream never blocks: a thread writes it out, and a full queue loses its oldest lines.

    It replaces `sys.stderr`, so a fatal error or a traceback keeps its place after the last log
    line and cannot hang the exit either.
    """

    def __init__(self, descriptor: int, encoding: str, formatter: logging.Formatter) -> None:
        self._descriptor, self._encoding, self._formatter = descriptor, encoding, formatter
        self._changed = threading.Condition()
        self._queue = bytearray()
        self._dropped = 0
        self._is_busy = False
        threading.Thread(target=self._run, name="log", daemon=True).start()

    def write(self, text: str) -> int:
        """Queues text. It raises TypeError for bytes, by which click knows a text stream."""
        with self._changed:
            self._queue += bytes(text, self._encoding, "backslashreplace")
            if (excess := len(self._queue) - _MAX_QUEUED_BYTES) > 0:
                oldest = self._queue.find(b"\n", excess) + 1
                self._dropped += self._queue.count(b"\n", 0, oldest)
                del self._queue[:oldest]
            self._changed.notify_all()
        return len(text)

    def close(self) -> None:
        """Closes the stream, after waiting briefly for the queued log lines to be written."""
        if not self.closed:
            with self._changed:
                self._changed.wait_for(lambda: not (self._queue or self._is_busy), _DRAIN_SECONDS)
        super().close()

    def _run(self) -> None:
        """Writes out whatever is queued, for as long as the process lives."""
        while True:
            with self._changed:
                self._is_busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._queue)
                data = self._notice() + self._queue
                self._queue, self._dropped, self._is_busy = bytearray(), 0, True
            with suppress(OSError):  # there is nowhere left to report it
                while data:
                    try:
                        data = data[os.write(self._descriptor, data) :]
                    except BlockingIOError:
                        select.select([], [self._descriptor], [])

    def _notice(self) -> bytes:
        """Returns a warning line that says how many log lines were dropped, if any were."""
        message = f"Dropped {self._dropped} log lines, because standard error was not read in time."
        record = logging.makeLogRecord({"levelname": "WARNING", "msg": message})
        return f"{self._formatter.format(record)}\n".encode() if self._dropped else b""


def start_logging(log_format: str = "text", level: str = "info", *, queued: bool = False) -> None:
    """Sends logs to standard error. With `queued`, the process goes on even if nobody reads it."""
    formatter = _JsonFormatter() if log_format == "json" else _TextFormatter()
    if queued and sys.stderr:
        sys.stderr = _QueuedStderr(sys.stderr.fileno(), sys.stderr.encoding, formatter)
        atexit.register(sys.stderr.close)
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    handler.addFilter(_RepeatFilter())
    # Other libraries log request addresses and bodies below this level.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in ("consumer", "librdkafka"):
        logging.getLogger(name).setLevel(level.upper())


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
