"""The store of a single instance, which is an SQLite file in a folder that it has to itself.

The file has a table of entries, and one row with the seed and the sum of all their checksums.
"""

import fcntl
import logging
import os
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from consumer.runtime import SketchwatchError, UnavailableError
from consumer.state.checkpoint import Checkpoint, CheckpointIndex, Part, PartKey
from consumer.state.store import (
    FORMAT_VERSION,
    Entry,
    StoredState,
    UnreadableStateError,
    add_entry,
    check_version,
    checksum_of,
    entries_of,
    part_key,
)

log = logging.getLogger(__name__)

FILE_NAME = "checkpoint.db"
_APPLICATION_ID = int.from_bytes(b"skwt")
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE head (seed INTEGER NOT NULL, commits INTEGER NOT NULL, checksum INTEGER NOT NULL);
    CREATE TABLE entries (key BLOB NOT NULL UNIQUE, checksum INTEGER NOT NULL, value BLOB NOT NULL);
"""


class FolderStore:
    """This is the `Store` of a single instance. It locks its folder, and creates the file."""

    is_shared = False

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        with ExitStack() as opened:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                lock = opened.enter_context((folder / "lock").open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not self._path.exists():
                    create(self._path)
                self._database = opened.enter_context(closing(Database(self._path)))
                self._stored = self._database.read()
                self._commits = self._database.commits()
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
            self._opened = opened.pop_all()
        self._unread: list[Checkpoint] = []
        self._in_doubt: Checkpoint | None = None

    @property
    def is_current(self) -> bool:
        """Returns whether `changes` has returned every commit, and no outcome is unknown."""
        return not self._unread and self._in_doubt is None

    def restore(self, timeout: float) -> StoredState:
        return self._stored

    def changes(self, timeout: float) -> list[Checkpoint]:
        """Returns the checkpoints stored since the last call, after settling a failed write."""
        if self._in_doubt is not None:
            self._resolve(self._in_doubt)
        unread, self._unread = self._unread, []
        return unread

    def catch_up(self) -> None:
        """Does nothing, since nobody else writes here."""

    def commit(self, checkpoint: Checkpoint) -> None:
        """Writes the checkpoint. After an error, `changes` finds out whether it was stored."""
        try:
            self._database.write(entries_of(checkpoint))
        except sqlite3.Error as error:
            self._in_doubt = checkpoint
            raise UnavailableError(f"{self._path} cannot be written: {error}") from error
        self._landed(checkpoint)

    def scrub(self) -> None:
        """Rewrites the file, so that deleted keys do not remain in its free pages."""
        try:
            self._database.vacuum()
        except sqlite3.Error as error:
            log.error("Deleted keys may remain in the free pages of %s: %s", self._path, error)

    def close(self) -> None:
        self._opened.close()

    def _landed(self, checkpoint: Checkpoint) -> None:
        """Notes that a checkpoint is on disk, so that `changes` returns it."""
        self._commits += 1
        self._unread.append(checkpoint)

    def _resolve(self, checkpoint: Checkpoint) -> None:
        """Finds out whether a write that reported an error reached the disk all the same."""
        try:
            if self._database.commits() > self._commits:
                self._landed(checkpoint)
            self._in_doubt = None
        except sqlite3.Error as error:
            log.error("%s cannot be read: %s", self._path, error)


def create(path: Path) -> None:
    """Creates an empty checkpoint file with a new seed, by a rename so that none is half made."""
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    draft.touch(0o600)  # keys from records end up in it
    with closing(sqlite3.connect(draft)) as connection:
        connection.executescript(_SCHEMA)
        seed = secrets.randbits(62)
        connection.execute("INSERT INTO head VALUES (?, 0, ?)", (seed, seed))
        connection.commit()
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


class Database:
    """This reads and writes the file. It takes no lock, so it can read beside the service."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._connection = sqlite3.connect(path, timeout=5)
        except sqlite3.Error as error:
            raise SketchwatchError(
                f"The checkpoint {path} cannot be opened: {error}. "
                "Only the user that the service runs as may read it."
            ) from error

    def close(self) -> None:
        self._connection.close()

    def read(self) -> StoredState:
        """Checks the whole file and returns all but the panes' content. It changes nothing."""
        execute = self._connection.execute
        with self._reading():
            if self._number("PRAGMA application_id") != _APPLICATION_ID:
                raise UnreadableStateError("it is empty, or not sketchwatch's")
            check_version(self._number("PRAGMA user_version"))
            if execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise UnreadableStateError("it is damaged")
            seed, expected = execute("SELECT seed, checksum FROM head").fetchone()
            index, total = CheckpointIndex(), seed
            for key, checksum, value in execute("SELECT * FROM entries ORDER BY rowid"):
                add_entry(one := Checkpoint(), key, value)
                index.apply(one)
                total += checksum
            if total != expected:
                raise UnreadableStateError("it does not match its checksum")
        return StoredState(seed, index, self.parts)

    def parts(self, keys: Iterable[PartKey]) -> list[Part]:
        """Returns the pieces of pane data that are stored under these keys."""
        found = Checkpoint()
        with self._reading():
            for key in map(part_key, keys):
                query = "SELECT value FROM entries WHERE key = ?"
                for (value,) in self._connection.execute(query, (key,)):
                    add_entry(found, key, value)
        return found.parts

    def commits(self) -> int:
        """Returns how many checkpoints have ever been written to the file."""
        return self._number("SELECT commits FROM head")

    def write(self, entries: Iterable[Entry]) -> None:
        """Writes or deletes these keys in one transaction, and returns when that is on disk."""
        execute = self._connection.execute
        execute("PRAGMA synchronous = EXTRA")  # FULL does not wait for the journal's removal
        execute("PRAGMA secure_delete = FAST")  # wiping freed pages would double the writing
        execute("BEGIN IMMEDIATE")
        with self._connection:
            change = 0
            for key, value in entries:
                change -= self._number("SELECT total(checksum) FROM entries WHERE key = ?", key)
                execute("DELETE FROM entries WHERE key = ?", (key,))
                if value is not None:
                    change += checksum_of(value)
                    execute(
                        "INSERT INTO entries VALUES (?, ?, ?)", (key, checksum_of(value), value)
                    )
            execute("UPDATE head SET commits = commits + 1, checksum = checksum + ?", (change,))
            execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def vacuum(self) -> None:
        """Writes the file anew, without its free pages."""
        self._connection.execute("PRAGMA temp_store = MEMORY")
        self._connection.execute("VACUUM")

    def _number(self, query: str, *arguments: bytes) -> int:
        return int(self._connection.execute(query, arguments).fetchone()[0])

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Reads in one transaction, and turns any failure into advice for the operator."""
        try:
            self._connection.execute("BEGIN")
            with self._connection:
                yield
        except (sqlite3.Error, UnreadableStateError, TypeError, ValueError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise UnavailableError(f"Another program has locked {self._path}.") from error
            raise SketchwatchError(
                f"The checkpoint {self._path} cannot be used: {error}. It is left as it is. "
                "Restore a copy or use the release that wrote it; or move it away, and the "
                "windows are filled again from Kafka."
            ) from error
