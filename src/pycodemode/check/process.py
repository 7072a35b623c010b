"""The check's own process: it answers one script at a time, and ends when the host closes the socket."""

import gc
import os
import signal
import socket
import sys
import warnings
from contextlib import suppress
from types import ModuleType

from pycodemode.check import messages
from pycodemode.check.messages import Check, Report, Started
from pycodemode.wire import FrameReader, Message, write_frame

_RECURSION_LIMIT = 5_000
_YOUNG_OBJECTS = 5_000  # between collections
_COLLECTIONS = 40  # between full ones
# mypy imports these for features that are off here, which would take a fifth of this process's start.
_UNUSED_BY_MYPY = ("pathspec", "pathspec.patterns.gitignore", "psutil", "concurrent.futures", "subprocess", "tomllib")


class _Unused(ModuleType):
    def __getattr__(self, name: str) -> None:
        if name.startswith("__"):
            raise AttributeError(name)


class _Pipe:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._reader = FrameReader(messages.PROCESS_DECODER)

    def ask(self, message: Message) -> messages.FromHost:
        self.send(message)
        return self.receive()

    def send(self, message: Message) -> None:
        frame = bytearray()
        write_frame(message, frame)
        with suppress(ConnectionError):  # the host has gone, which `receive` will see
            self._socket.sendall(frame)

    def receive(self) -> messages.FromHost:
        with suppress(ConnectionError):
            while data := self._socket.recv(65536):
                for message in self._reader.feed(data):  # the host sends one at a time
                    return message
        os._exit(0)


def main(descriptor: int) -> None:
    gc.disable()  # before mypy loads; garbage is collected between scripts, after answering
    sys.modules.update({name: _Unused(name) for name in _UNUSED_BY_MYPY})
    from pycodemode.check.analysis import analyse
    from pycodemode.check.directory import Directory
    from pycodemode.check.engine import Engine
    from pycodemode.check.values import constant

    warnings.simplefilter("ignore")
    pipe = _Pipe(descriptor)
    engine = Engine()
    directory = Directory(engine, pipe.ask)
    sys.setrecursionlimit(_RECURSION_LIMIT)
    gc.freeze()
    pipe.send(Started())
    while isinstance(check := pipe.receive(), Check):
        signal.alarm(messages.ORPHAN_SECONDS)
        try:
            pipe.send(analyse(check, directory))
        except RecursionError:
            pipe.send(Report.unchecked("it is nested too deeply"))
        signal.alarm(0)
        constant.cache_clear()
        engine.trim()
        young, collections, _ = gc.get_count()
        if young > _YOUNG_OBJECTS:
            gc.collect(2 if collections > _COLLECTIONS else 0)
