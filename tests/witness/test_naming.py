"""A node's name, as the scheduler's daemon tells it."""

import os
import socket

import pytest

from tests.witness.trees import ALLOC, OTHER_ALLOC, daemon
from trueup.errors import TrueupError
from trueup.witness.schedulers import Kubernetes, Nomad, Slurm
from trueup.witness.table import Table

CONFIGURATIONS = {
    "a.hcl": '# name = "comment"\nclient {\n  meta { name = "inner" }\n  x = "}"\n}\nname = "web-1"\n',
    "a.json": '{"client": {"meta": {"name": "inner"}}, "name": "web-1"}',
    "windows.hcl": '\ufeffname = "web-1"\r\n',
}


def test_a_kubelets_name():
    assert Kubernetes().node(None, Table([daemon(4, "kubelet", "--hostname-override=Web-1")])) == "web-1"
    assert Kubernetes().node(None, Table([daemon(4, "kubelet")])) == socket.gethostname().lower()


def test_a_slurmds_name():
    one, two = daemon(4, "slurmd", "-N", "n1"), daemon(5, "slurmd", "-Nn2")
    assert [Slurm().node(None, Table([each])) for each in (one, two)] == ["n1", "n2"]
    assert Slurm().node("n2", Table([one, two])) == "n2"
    with pytest.raises(TrueupError, match="n1, n2: choose one with --node"):
        Slurm().node(None, Table([one, two]))


@pytest.fixture
def client(tmp_path):
    """This process plays a Nomad client, by keeping a state.db open."""
    (tmp_path / "client-id").write_text(ALLOC)
    with (tmp_path / "state.db").open("w"):
        yield daemon(os.getpid(), "nomad", "agent", "-config", str(tmp_path))


@pytest.mark.parametrize("file", CONFIGURATIONS)
def test_a_nomad_clients_name_outlasts_it(client, tmp_path, file):
    (tmp_path / file).write_text(CONFIGURATIONS[file])
    nomad = Nomad()
    assert nomad.node(None, Table([client])) == nomad.node(None, Table([])) == f"web-1/{ALLOC[:8]}"


def test_a_nomad_clients_own_id_outranks_a_given_one(client):
    assert Nomad().node(f"n1/{OTHER_ALLOC}", Table([])) == f"n1/{OTHER_ALLOC[:8]}"
    assert Nomad().node(f"n1/{OTHER_ALLOC}", Table([client])) == f"n1/{ALLOC[:8]}"
    with pytest.raises(TrueupError, match="give --node NAME/ID"):
        Nomad().node(None, Table([]))
    with pytest.raises(TrueupError, match="several Nomad clients"):
        Nomad().node("n1", Table([client, client._replace(started=0)]))
