import pytest

from tests.worker.peer import Peer, Template


@pytest.fixture(scope="session")
def template():
    template = Template()
    yield template
    template.close()


@pytest.fixture
def new_worker(template):
    peers = []

    def make(origin=template):
        peers.append(Peer(origin))
        return peers[-1]

    yield make
    for peer in peers:
        peer.close()


@pytest.fixture
def worker(new_worker):
    return new_worker()


@pytest.fixture(scope="session")
def data_template():
    pytest.importorskip("pandas"), pytest.importorskip("matplotlib")
    template = Template("pandas", "numpy", "numpy.random", "matplotlib", "PIL")
    yield template
    template.close()
