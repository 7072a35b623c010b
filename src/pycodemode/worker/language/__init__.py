"""The Python that scripts are written in: CPython, less what reaches outside the process."""

from pycodemode.worker.language.libraries import preload
from pycodemode.worker.language.rewrites import Interrupted
from pycodemode.worker.language.session import Language, Script

__all__ = ["Interrupted", "Language", "Script", "preload"]
