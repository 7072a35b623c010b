"""What the services have in common, so that their records can be joined."""

from datetime import date, timedelta
from random import Random

from pycodemode.bench.schemas import Json

TODAY = date(2026, 3, 16)
USERS = [f"user-{n:02}" for n in range(1, 13)]
DOMAINS = [f"org-{n:02}.example.com" for n in range(1, 41)]


def day(rng: Random, earliest: int, latest: int = 0) -> str:
    """A date between these offsets from today."""
    return (TODAY + timedelta(days=rng.randint(earliest, latest))).isoformat()


def moment(rng: Random, earliest: int, latest: int = -1) -> str:
    return f"{day(rng, earliest, latest)}T{rng.randint(7, 19):02}:{rng.randrange(60):02}:{rng.randrange(60):02}Z"


def by_id(rows: list[Json]) -> dict[str, Json]:
    return {row["id"]: row for row in rows}
