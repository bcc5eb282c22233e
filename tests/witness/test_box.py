"""Every test that signals processes relies on these walls."""

import os
import socket
from pathlib import Path

import psutil
import pytest

from tests.support import box

pytestmark = [pytest.mark.live, pytest.mark.boxed]


def test_it_sees_only_its_own_processes_and_network():
    assert box.inside()
    assert psutil.pids() == [1, os.getpid()]
    assert [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]
    assert socket.gethostbyname(socket.gethostname()) == "127.0.0.1"


def test_its_cgroups_are_its_own_and_the_sysctls_are_closed():
    for cgroup in box.own_cgroups():
        assert not [each for each in cgroup.iterdir() if each.is_dir()]
        assert "1" in (cgroup / "cgroup.procs").read_text().split()
    assert os.statvfs("/proc/sys/kernel").f_flag & os.ST_RDONLY
    assert [each.name for each in Path("/run").iterdir() if each.name != "mount"] == ["hosts"]
