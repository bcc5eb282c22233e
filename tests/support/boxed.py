"""Runs the tests that are marked `boxed` inside a box (tests/support/box.py), one box for each file.

    pytestmark = [pytest.mark.live, pytest.mark.boxed("nomad")]

A second pytest runs the file's chosen tests in there, with all their fixtures, Kafka included. Out here, each test
only waits for its verdict. The box has no network, so the programs that the mark names are installed beforehand.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import box
from tests.support.programs import program
from trueup.kafka.distribution import kafka_jars

_VERDICTS = "BOX_VERDICTS_FD"


class BoxedFile(pytest.Collector):
    """The second pytest, which lives from the setup of a file's first test to the teardown of its last."""

    def __init__(self, *, tests, **arguments):
        super().__init__(**arguments)
        self._tests, self.failed = tests, False

    def collect(self):
        return []

    def setup(self):
        names = sorted({name for test in self._tests for name in test.get_closest_marker("boxed").args})
        path = [*(str(program(name).parent) for name in names), os.environ["PATH"]]
        if any(test.get_closest_marker("kafka") for test in self._tests):
            kafka_jars()
        self._directory = Path(tempfile.mkdtemp(prefix="box-"))
        reading, writing = os.pipe()
        environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
        command = [
            sys.executable,
            "-m",
            box.__name__,
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "no:cacheprovider",
        ]
        with (self._directory / "pytest.log").open("wb") as log:
            self._process = subprocess.Popen(
                [*command, f"--basetemp={self._directory}/t", *(test.nodeid for test in self._tests)],
                cwd=self.config.rootpath,
                env=environment | {"PATH": os.pathsep.join(path), _VERDICTS: str(writing)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[writing],
            )
        os.close(writing)
        self._verdicts = os.fdopen(reading)

    def phases(self, nodeid):
        for line in self._verdicts:
            if (phase := json.loads(line))["nodeid"] == nodeid:
                yield phase
                if phase["when"] == "teardown":
                    return
        self.fail(f"the box ended early:\n{(self._directory / 'pytest.log').read_text()[-4000:]}")

    def fail(self, text):
        self.failed = True
        pytest.fail(f"{text}\nThe box's files are in {self._directory}", pytrace=False)

    def teardown(self):
        self._process.terminate()
        self._process.wait()
        self._verdicts.close()
        if not self.failed:
            shutil.rmtree(self._directory, ignore_errors=True)


class BoxedTest(pytest.Item):
    def runtest(self):
        phases = list(self.parent.phases(self.nodeid))
        for title, text in phases[-1]["sections"]:
            self.add_report_section("in the box", title.removeprefix("Captured "), text)
        if problems := [phase["problem"] for phase in phases if phase["problem"]]:
            self.parent.fail("\n".join(problems))

    def reportinfo(self):
        return self.path, 0, self.name


def pytest_configure(config):
    config.addinivalue_line("markers", "boxed(*programs): runs in namespaces of its own, which needs root")
    if _VERDICTS in os.environ:
        descriptor = int(os.environ.pop(_VERDICTS))
        os.set_inheritable(descriptor, False)
        config.pluginmanager.register(_Teller(os.fdopen(descriptor, "w", buffering=1)))


class _Teller:
    def __init__(self, pipe):
        self._pipe = pipe

    def pytest_runtest_logreport(self, report):
        problem = None if report.passed else report.longreprtext or report.outcome
        phase = {
            "nodeid": report.nodeid,
            "when": report.when,
            "problem": problem,
            "sections": report.sections,
        }
        print(json.dumps(phase), file=self._pipe)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    boxed = [item for item in items if item.get_closest_marker("boxed")]
    if not boxed or box.inside():
        return
    for module in dict.fromkeys(item.getparent(pytest.Module) for item in boxed):
        tests = [item for item in boxed if item.getparent(pytest.Module) is module]
        file = BoxedFile.from_parent(module, name="box", nodeid=module.nodeid, tests=tests)
        for test in tests:
            stand_in = BoxedTest.from_parent(file, name=test.name, nodeid=test.nodeid)
            stand_in.own_markers += test.own_markers
            # The second pytest keeps the time limit.
            stand_in.add_marker(pytest.mark.timeout(0), append=False)
            items[items.index(test)] = stand_in
