import pytest

from pycodemode import CodeMode
from tests.host.support import Bank
from tests.postgres import postgres, postgres_url  # noqa: F401


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
async def host(bank):
    """Makes hosts that have the bank, and closes them. Starting mypy costs more than most tests, so it is opt-in."""
    made = []

    async def make(*, check=False, **options):
        made.append(cm := CodeMode(check=check, **options))
        await cm.add("bank", bank)
        return cm

    yield make
    for cm in made:
        await cm.aclose()


@pytest.fixture(params=["sqlite", "postgres"])
def state(request, state_folder):
    return str(state_folder) if request.param == "sqlite" else request.getfixturevalue("postgres_url")
