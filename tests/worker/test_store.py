"""A damaged store is thrown away or is merely behind. It never has a gap."""

import shutil
from contextlib import closing
from random import Random

import pytest
from rocksdict import Cache, Rdict

from trueup.store import shard_store
from trueup.store.directory import check_directory
from trueup.store.shard_store import Damaged, RestorePoint, ShardStore, rocksdb_options

WRITES = 60
HARMS = {
    "cut": lambda content, at: content[:at],
    "garbled": lambda content, at: content[:at] + b"\xfe" * 8 + content[at + 8 :],
}


class Directory:
    def __init__(self, path):
        self.path, self.db = path, None

    def partition_path(self, partition):
        return self.path

    def open_partition(self, partition):
        self.db = Rdict(str(self.path), rocksdb_options(Cache(1 << 20)))
        return self.db

    def close_partition(self, partition):
        if self.db is not None:
            self.db.close()
        self.db = None


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    """A store as a crash leaves it: two table files, and the last third of its writes only in the log."""
    directory = Directory(tmp_path_factory.mktemp("store") / "live.db")
    store = ShardStore(directory, 0)
    for number in range(WRITES):
        if number in (20, 40):
            directory.db.flush()
        store.write({b"A%02d" % number: Random(number).randbytes(1000)}, {}, RestorePoint(number, 0))
    copy = shutil.copytree(directory.path, directory.path.with_name("crashed.db"))
    store.close()
    return copy


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("pattern", ["MANIFEST-*", "*.sst", "*.log", "CURRENT"])
def test_the_rows_agree_with_the_mark(crashed, tmp_path, pattern, harm):
    for tenth in range(10):
        copy = shutil.copytree(crashed, tmp_path / f"{tenth}.db")
        path = min(copy.glob(pattern))
        content = path.read_bytes()
        path.write_bytes(HARMS[harm](content, len(content) * tenth // 10))
        store = ShardStore(Directory(copy), 0)
        try:
            store.keys(b"A", b"B", WRITES)
        except Damaged:
            store.wipe()
        count = store.restore_point.head_offset + 1 if store.restore_point else 0
        assert store.keys(b"A", b"B", WRITES) == [b"A%02d" % number for number in range(count)]
        store.close()


def test_a_sound_store_is_kept(crashed, tmp_path):
    store = ShardStore(Directory(shutil.copytree(crashed, tmp_path / "copy.db")), 0)
    assert len(store.keys(b"A", b"B", WRITES)) == WRITES
    store.close()


def test_a_format_file_that_a_power_cut_emptied_costs_only_the_stores(tmp_path):
    (tmp_path / "events-0.db").mkdir()
    (tmp_path / "format").touch()
    check_directory(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["format"]
    check_directory(tmp_path)


def test_indexes_of_another_version_count_as_missing_on_both_sides_of_a_rollback(tmp_path, monkeypatch):
    def indexed_for(version):
        monkeypatch.setattr(shard_store, "INDEX_VERSION", version)
        return store.restore_point.indexed

    def write_as(version, indexed=True):
        monkeypatch.setattr(shard_store, "INDEX_VERSION", version)
        store.write({}, {}, RestorePoint(0, 0, indexed))

    with closing(ShardStore(Directory(tmp_path / "live.db"), 0)) as store:
        write_as(1)
        assert (indexed_for(1), indexed_for(2)) == (True, False)
        write_as(2)
        assert (indexed_for(1), indexed_for(2), indexed_for(3)) == (False, True, False)
        # The first release has begun to make its own, and was stopped.
        write_as(1, indexed=False)
        assert (indexed_for(1), indexed_for(2)) == (False, False)
