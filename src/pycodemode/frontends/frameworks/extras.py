"""A framework that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from pycodemode.errors import missing_extra


@contextmanager
def extra(name: str, feature: str) -> Iterator[None]:
    """Turn a failed import into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing_extra(name, feature) from error
