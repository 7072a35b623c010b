"""The settings of modules that scripts commonly change, and that are no variable."""

import logging
import random
import sys
from collections.abc import Callable
from typing import Any

from pycodemode.worker import files
from pycodemode.worker.language import Language
from pycodemode.worker.snapshot.rebuild import library_module


def capture(language: Language) -> dict[str, tuple[Callable[..., object], Any]]:
    """For each module in use, a function that applies a setting, and that setting."""
    settings: dict[str, tuple[Callable[..., object], Any]] = {
        "random": (random.setstate, random.getstate()),
        "sys": (sys.setrecursionlimit, sys.getrecursionlimit()),
    }
    if files.folder.subfolder != ".":
        settings["os"] = (files.set_subfolder, files.folder.subfolder)
    if numpy_random := sys.modules.get("numpy.random"):
        settings["numpy"] = (set_numpy_state, numpy_random.get_state())
    if decimal := sys.modules.get("decimal"):
        settings["decimal"] = (decimal.setcontext, language.context.copy().run(decimal.getcontext))
    if "logging" in language.modules.imported:
        loggers = [logging.root, *logging.root.manager.loggerDict.values()]
        settings["logging"] = (set_loggers, [_logger(each) for each in loggers if isinstance(each, logging.Logger)])
    return settings


def set_numpy_state(state: object) -> None:
    library_module("numpy.random").set_state(state)


def _logger(logger: logging.Logger) -> tuple[object, ...]:
    streams = [
        (handler.stream, handler.level, handler.formatter)
        for handler in logger.handlers
        if type(handler) is logging.StreamHandler
    ]
    return logger, logger.level, logger.propagate, streams


def set_loggers(loggers: list[tuple[logging.Logger, int, bool, list[Any]]]) -> None:
    for logger, level, propagate, streams in loggers:
        logger.setLevel(level)
        logger.propagate = propagate
        logger.handlers = [handler for handler in logger.handlers if type(handler) is not logging.StreamHandler]
        for stream, handler_level, formatter in streams:
            handler = logging.StreamHandler(stream)
            handler.setLevel(handler_level)
            handler.setFormatter(formatter)
            logger.addHandler(handler)
