"""An application's own functions as tools."""

from pycodemode.sources.functions.source import Functions

__all__ = ["Functions"]
