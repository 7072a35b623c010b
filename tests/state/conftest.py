import functools

import pytest

from pycodemode.state import open_state
from tests.postgres import postgres, postgres_url, shared_server  # noqa: F401


@functools.cache
def _shared_database():
    return shared_server().new_database()


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "state")
    shared_server().execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public", _shared_database())
    return _shared_database()


@pytest.fixture
def opened():
    """Opens states, and closes them after the test."""
    states = []
    yield lambda place: states.append(open_state(place)) or states[-1]
    for state in states:
        state.close()


@pytest.fixture
def state(place, opened):
    return opened(place)
