import pytest
from click.testing import CliRunner

from tests.bridges.custom.site import open_site
from trueup.cli.main import program


@pytest.fixture
async def site(connection, trueup, tmp_path):
    async with open_site(connection, trueup, tmp_path) as opened:
        yield opened


@pytest.fixture
def run():
    """Runs a command in this process. The result's `return_value` is its exit status."""

    def invoke(*arguments):
        return CliRunner().invoke(
            program, list(map(str, arguments)), standalone_mode=False, catch_exceptions=False
        )

    return invoke
