import pytest

from tests.released.fixtures import RULES


@pytest.fixture(scope="module", params=RULES)
def release(request):
    return request.param
