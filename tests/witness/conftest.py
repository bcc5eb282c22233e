import pytest

from tests.support.commands import open_log
from tests.witness.node import Node


@pytest.fixture
def node(tmp_path):
    with Node(tmp_path) as made:
        yield made


@pytest.fixture
async def log(connection):
    async with open_log(connection) as opened:
        yield opened
