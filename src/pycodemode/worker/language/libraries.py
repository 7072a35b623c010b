"""Libraries in the template: importing them once, and parting their random numbers after a fork."""

import importlib
import random
import sys
import warnings
from collections.abc import Sequence

# What most scripts import, beyond what asyncio has loaded. The rest load when a script first asks.
_COMMON = ("csv", "dataclasses", "datetime")
_COMPANIONS = {"pandas": ("numpy", "dateutil"), "matplotlib": ("numpy", "mpl_toolkits")}

extra_modules: set[str] = set()


def preload(imports: Sequence[str]) -> None:
    """Import what is worth importing once, and let scripts import `imports` too."""
    sys.argv = ["script"]
    warnings.filterwarnings("ignore", category=SyntaxWarning)
    for name in (*_COMMON, *imports):
        importlib.import_module(name)
    for name in imports:
        package = name.partition(".")[0]
        extra_modules.add(name if package in sys.stdlib_module_names else package)
        extra_modules.update(_COMPANIONS.get(package, ()))
    if "matplotlib" in sys.modules:
        # This builds the font cache, which a confined worker could not.
        importlib.import_module("matplotlib.pyplot")


def reseed() -> None:
    random.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
