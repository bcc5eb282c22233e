from types import SimpleNamespace

import pytest

from tests.support.commands import command
from trueup.bridges.runtime.responding import Applier


@pytest.mark.parametrize(
    ("fields", "taken"), [({}, True), ({"unconfirmed": True}, False), ({"witness": True}, False)]
)
async def test_a_bridge_leaves_to_the_node_a_kill_that_rests_on_its_word(tmp_path, fields, taken):
    chosen = []

    async def serve(_handler, only, ledger):
        chosen.append(only(command("kill", job="web", task="t", node="n9", **fields)))

    session = SimpleNamespace(
        client=SimpleNamespace(serve=serve), system=SimpleNamespace(takes=lambda _: True)
    )
    await Applier(tmp_path / "ledger", print)(session)
    assert chosen == [taken]
