"""The store of a single instance: SQLite in a folder that it has to itself."""

import fcntl
import logging
import sqlite3
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from consumer.model.checkpoint import Checkpoint, Cursor, Mark, PartKey
from consumer.model.clock import DAY, wall_clock
from consumer.model.errors import SketchwatchError, UnavailableError
from consumer.stores.database import FILE_NAME, Database, create
from consumer.stores.entries import Entry, entries_of

log = logging.getLogger(__name__)

_SPARED_FOR = 7 * DAY


class FolderStore:
    intact_since = 0
    needs_offsets = False
    is_compact = True

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        with ExitStack() as opened:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                lock = opened.enter_context((folder / "lock").open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not self._path.exists():
                    create(self._path)
                self._database = Database(self._path)
            except BlockingIOError as error:
                raise SketchwatchError(
                    f"Another sketchwatch is using the state folder {folder}. "
                    "Stop it, or give this one another state.path or working folder."
                ) from error
            except (OSError, sqlite3.Error) as error:
                raise SketchwatchError(
                    f"The state folder {folder} cannot be used: {error}. "
                    "Set state.path to a folder that can be written."
                ) from error
            opened.callback(self._database.close)
            self._stored = self._database.read()
            self._opened = opened.pop_all()
        self.seed, self._commits = self._stored.seed, self._stored.commits
        self._kept = Checkpoint()
        self._portions: deque[list[PartKey]] = deque()
        """The stored parts that are still to be given."""
        self._unread: list[Checkpoint] = []
        self._unused: list[Entry] = []
        self._in_doubt: Checkpoint | None = None

    @property
    def is_current(self) -> bool:
        return not (self._portions or self._unread) and self._in_doubt is None

    def restore(self, sketches: frozenset[str], reads: Callable[[str], bool]) -> None:
        """A topic none of whose sketches is left is forgotten, so that it is backfilled anew."""
        stored, sizes = self._stored.state, self._stored.sizes
        sketches |= _spared(stored.cursors, reads)
        wanted = (cursor for cursor in stored.cursors if not _long_gone(cursor, stored.marks))
        cursors = [kept for cursor in wanted if (kept := _feeding(cursor, sketches)).feeds]
        streams = {stream for cursor in cursors for stream in cursor.feeds}
        self._kept = Checkpoint(
            cursors=cursors,
            marks={stream: mark for stream, mark in stored.marks.items() if stream in streams},
        )
        self._portions = _by_ring({k: n for k, n in sizes.items() if k.sketch in sketches})
        parts = [key for key in sizes if key.sketch not in sketches]
        if dropped := len({key.sketch for key in parts}):
            log.warning("Dropping the state of %d sketches that were changed or removed.", dropped)
        others = entries_of(replace(stored, retired=parts))
        # Done with the next commit. Cursors are written anew, so that none names a dropped sketch.
        self._unused = [(key, None) for key, _ in others]
        self._unused += entries_of(self._kept)

    def changes(self, timeout: float) -> list[Checkpoint]:
        if self._portions:
            return [replace(self._kept, parts=self._database.parts(self._portions.popleft()))]
        if self._in_doubt is not None:
            self._resolve(self._in_doubt)
        if timeout and not self._unread:
            time.sleep(timeout)
        unread, self._unread = self._unread, []
        return unread

    def catch_up(self) -> None:
        """Nobody else writes here."""

    def commit(self, checkpoint: Checkpoint) -> None:
        try:
            self._database.write([*self._unused, *entries_of(checkpoint)])
        except sqlite3.Error as error:
            self._in_doubt = checkpoint
            raise UnavailableError(f"{self._path} cannot be written: {error}") from error
        self._landed(checkpoint)

    def close(self) -> None:
        self._opened.close()

    def _landed(self, checkpoint: Checkpoint) -> None:
        self._commits += 1
        self._unused = []
        self._unread.append(checkpoint)

    def _resolve(self, checkpoint: Checkpoint) -> None:
        try:
            if self._database.commits() > self._commits:
                self._landed(checkpoint)
            self._in_doubt = None
        except sqlite3.Error as error:
            log.error("%s cannot be read: %s", self._path, error)


def _by_ring(sizes: Mapping[PartKey, int]) -> deque[list[PartKey]]:
    """A reader can shrink each ring before it gets the next. So the largest comes first."""
    rings: defaultdict[tuple[str, str], list[PartKey]] = defaultdict(list)
    for key in sizes:
        rings[key.sketch, key.ring].append(key)
    return deque(sorted(rings.values(), key=lambda keys: -sum(sizes[key] for key in keys)) or [[]])


def _spared(cursors: list[Cursor], reads: Callable[[str], bool]) -> set[str]:
    """Sketches on topics that are not read now: a typo or a trial run must not wipe them."""
    recent: set[str] = set()
    overtaken: set[str] = set()
    for cursor in cursors:
        for feed in cursor.feeds.values():
            if reads(cursor.partition.topic):
                overtaken.update(feed.since)
            elif feed.progress > wall_clock() - _SPARED_FOR:
                recent.update(feed.since)
    return recent - overtaken


def _long_gone(cursor: Cursor, marks: Mapping[str, Mark]) -> bool:
    """A topic that could merely not be seen for some days must go on from where it was."""
    topic = cursor.partition.topic
    return all(
        (mark := marks.get(stream)) is not None
        and not (topic in mark.topics or topic in mark.departed)
        and feed.progress < wall_clock() - _SPARED_FOR
        for stream, feed in cursor.feeds.items()
    )


def _feeding(cursor: Cursor, sketches: frozenset[str]) -> Cursor:
    feeds = {
        stream: replace(feed, since=since)
        for stream, feed in cursor.feeds.items()
        if (since := {sketch: t for sketch, t in feed.since.items() if sketch in sketches})
    }
    return replace(cursor, feeds=feeds)
