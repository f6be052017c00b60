import pytest

from tests.support.post import Post


@pytest.fixture
def unopened(team):
    return Post(team)


@pytest.fixture
def post(unopened):
    unopened.open()
    return unopened
