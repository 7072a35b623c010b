"""Five simulated services with seeded data and real state. Their tools and records are model-written."""

import functools
import json
from random import Random

from pycodemode.bench.services import crm, files, logs, mail, tracker
from pycodemode.bench.services.service import Service
from pycodemode.bench.services.world import World

SERVICES: dict[str, Service] = {module.service.name: module.service for module in (tracker, crm, logs, mail, files)}


@functools.cache
def _seeded() -> str:
    tables = [service.seed(Random(name)) for name, service in SERVICES.items()]
    return json.dumps({name: rows for some in tables for name, rows in some.items()})


def new_world() -> World:
    """The same data every time, shared with no other run."""
    return World(json.loads(_seeded()))
