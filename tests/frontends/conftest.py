import pytest

from pycodemode import BlockingCodeMode
from tests.frontends.support import MockProvider, shop


@pytest.fixture(scope="session")
def _shared_host(tmp_path_factory):
    with BlockingCodeMode(state=tmp_path_factory.mktemp("frontends")) as host:
        host.add("shop", source := shop())
        yield host, source


@pytest.fixture
def host(_shared_host):
    return _shared_host[0]


@pytest.fixture
def received(_shared_host):
    """The calls that reached the shop in this test."""
    _shared_host[1].received.clear()
    return _shared_host[1].received


@pytest.fixture
def session(host):
    with host.session() as session:
        yield session


@pytest.fixture
def provider():
    with MockProvider() as provider:
        yield provider
