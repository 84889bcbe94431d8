import sqlite3
from contextlib import closing

import pytest

from consumer.runtime import SketchwatchError, UnavailableError
from consumer.state.sqlite import Database
from tests.support.stores import FolderPlace, caught_up, part, summary


@pytest.fixture
def file(folder_place):
    store = folder_place.open()
    store.commit(folder_place.checkpoint(1, part(0, b"needle" * 3000), part(1)))
    store.close()
    return folder_place.folder / "checkpoint.db"


def run(statement):
    def damage(file):
        with closing(sqlite3.connect(file)) as connection, connection:
            connection.execute(statement)

    return damage


def edit(change):
    return lambda file: file.write_bytes(change(file.read_bytes()))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (edit(lambda data: b""), "empty"),
        (edit(lambda data: b"plain text " * 500), "not a database"),
        (edit(lambda data: data[: len(data) // 2]), "malformed|damaged"),
        (edit(lambda data: data.replace(b"needle", b"noodle", 1)), "checksum"),
        (run("DELETE FROM entries WHERE rowid = 1"), "checksum"),
        (run("UPDATE head SET seed = seed + 1"), "checksum"),
        (run("DELETE FROM head"), "cannot be used"),
        (run("PRAGMA user_version = 3"), "format version 3, from a newer sketchwatch"),
    ],
)
def test_a_damaged_or_newer_checkpoint_is_refused_and_left_alone(
    folder_place, file, damage, message
):
    damage(file)
    before = file.read_bytes()
    for _ in range(2):  # the first refusal must not keep the lock
        with pytest.raises(SketchwatchError, match=message):
            folder_place.open()
    assert file.read_bytes() == before


def test_each_deployment_has_its_own_seed(folder_place, tmp_path):
    other = FolderPlace(folder_place.stack, tmp_path / "b")
    folder_place.open(), other.open()
    assert folder_place.state.seed != other.state.seed


def test_only_the_owner_may_read_the_file(file):
    assert file.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("lands", [True, False])
def test_catching_up_tells_whether_a_failed_commit_landed(folder_place, monkeypatch, lands):
    store, write = folder_place.open(), Database.write
    caught_up(store)

    def write_and_fail(database, entries):
        if lands:
            write(database, entries)
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr(Database, "write", write_and_fail)
    with pytest.raises(UnavailableError, match="disk I/O error"):
        store.commit(folder_place.checkpoint(1, part(0)))
    assert not store.is_current
    assert summary(caught_up(store)) == (([part(0)], 1) if lands else ([], None))
