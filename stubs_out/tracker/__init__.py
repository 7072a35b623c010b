# Written by `pycodemode stubs`, which replaces this file as long as it begins with this line.
# ruff: noqa: E501, E741, E742, E743, RUF100, UP013, UP040
# fmt: off
"""The tools of tracker: `tools.pyi` declares them, and `models` has Pydantic models."""

from . import models

__all__ = ["models"]
