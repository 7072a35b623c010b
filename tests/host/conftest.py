import pytest

from pycodemode import CodeMode
from tests.host.support import Bank
from tests.postgres import postgres, postgres_url  # noqa: F401


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
async def host(bank):
    """Makes hosts that have the bank, and closes them."""
    made = []

    async def make(**options):
        made.append(cm := CodeMode(**options))
        await cm.add("bank", bank)
        return cm

    yield make
    for cm in made:
        await cm.aclose()


@pytest.fixture(params=["sqlite", "postgres"])
def state(request, state_folder):
    return str(state_folder) if request.param == "sqlite" else request.getfixturevalue("postgres_url")
