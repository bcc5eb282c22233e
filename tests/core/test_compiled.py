"""The compiled core and the plain one are the same core, and the one that runs is that of the source."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from tests.core.logs import play, random_log, two_partitions, with_mishaps, with_witnesses
from tests.support.cores import IS_COMPILED
from trueup import compiled
from trueup.core import MemoryShard, Table
from trueup.core.rules import kills
from trueup.core.state.codec import ROW_TYPES
from trueup.messages import encode
from trueup.messages.common import read_common

ROOT = Path(__file__).parents[2]
OTHER_CORE = {"TRUEUP_CORE": "plain" if IS_COMPILED else ""}


def python(*arguments, **env):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def fingerprints(shard=MemoryShard):
    """Of all that each random log makes the core say and store, and the kinds of row that were stored."""
    found, tags = [], set()
    for seed in range(40):
        log, digest = with_mishaps(random_log(seed, 120), seed), hashlib.sha256()
        pipeline = two_partitions(shard)
        for _, _, outputs in play(with_witnesses(log, seed) if seed % 2 else log, pipeline):
            digest.update(b"".join(map(encode, outputs)))
            for each in (pipeline.cluster, *pipeline.journal):
                changes = each.table.flush()
                each.store.write(*changes)
                digest.update(repr([sorted(writes.items()) for writes in changes]).encode())
                tags |= {key[:1] for key in changes.rows}
        found.append(digest.hexdigest()[:12])
    return found, sorted(tags)


@pytest.mark.slow
def test_both_say_the_same_and_store_the_same_bytes():
    found = fingerprints()
    assert len(found[1]) > len(ROW_TYPES) * 3 // 4
    assert (
        python("-c", f"from {__name__} import fingerprints; print(fingerprints())", **OTHER_CORE)
        == f"{found}\n"
    )


@pytest.mark.slow
def test_the_light_form_of_an_event_changes_nothing():
    light = []

    class ReadingLightly(MemoryShard):
        def process(self, record):
            if common := read_common(encode(record.event.model_copy(update={"time": None}))):
                light.append(common.type)
            super().process(record._replace(event=common or record.event))

    assert fingerprints(ReadingLightly) == fingerprints()
    assert min(light.count("intent"), light.count("status")) > 200


def test_version_says_which_runs():
    said = python("-m", "trueup", "--version").splitlines()
    assert said[0].startswith("trueup, version ")
    assert (said[1] == "The core is compiled.") == (not hasattr(kills.kill, "__code__")) == IS_COMPILED
    assert "plain Python, since TRUEUP_CORE" in python("-m", "trueup", "--version", TRUEUP_CORE="plain")


def test_a_build_never_hides_a_change_to_its_source(tmp_path):
    shutil.copytree(compiled.PACKAGE, tmp_path / "trueup", ignore=shutil.ignore_patterns("__pycache__"))
    with (tmp_path / "trueup/core/rules/kills.py").open("a") as source:
        source.write("CHANGED = 'seen'\n")
    elsewhere = {"PYTHONPATH": str(tmp_path), "TRUEUP_CORE": ""}
    assert python("-c", "import trueup.core.rules.kills as k; print(k.CHANGED)", **elsewhere) == "seen\n"
    assert "plain Python" in python("-m", "trueup", "--version", **elsewhere)


@pytest.mark.parametrize(
    "patch",
    [
        lambda monkeypatch: monkeypatch.setattr(kills, "zombie", None),
        lambda monkeypatch: monkeypatch.setattr("trueup.core.rules.kills.zombie", None),
        lambda monkeypatch: monkeypatch.setattr(Table, "save", None),
        lambda _: mock.patch("trueup.core.rules.kills.zombie")(lambda _: None)(),
    ],
)
def test_a_patch_is_refused_just_where_it_would_be_ignored(patch, monkeypatch):
    try:
        patch(monkeypatch)
        was_refused = False
    except pytest.fail.Exception:
        was_refused = True
    assert was_refused == IS_COMPILED
