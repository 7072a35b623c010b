"""Puts a session's variables into bytes, and brings them back in a new worker.

All variables go into one pickle, so those that shared an object still do. One that cannot be saved is left out, and
one that cannot be loaded is cut out, each without harm to the rest. Code is kept as source and compiled again; no
statement of a script is run again. Saved bytes name the functions in this package that rebuild values: renaming one,
or changing its parameters, calls for a new FORMAT.
"""

import contextlib
import gc
import warnings
from collections.abc import Iterator

import msgspec

from pycodemode.worker.language import Language
from pycodemode.worker.snapshot import settings
from pycodemode.worker.snapshot.loading import load_session
from pycodemode.worker.snapshot.saving import dump_session

FORMAT = 1


class _Envelope(msgspec.Struct):
    """The same in every format, so that any version can at least name what it cannot load."""

    format: int
    kept: list[str]
    lost: list[str]
    payload: bytes


@contextlib.contextmanager
def _undisturbed(language: Language) -> Iterator[None]:
    """The collector would walk the growing data again and again, and a warning has no script to go to."""
    language.enter()
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        if was_collecting:
            gc.enable()


def save(language: Language) -> tuple[bytes, list[str], list[str]]:
    """The bytes, the names in them, and the names that could not be saved."""
    captured = settings.capture(language)  # while the filters of warnings are still the script's
    with _undisturbed(language):
        payload, kept, lost = dump_session(language, captured)
    return msgspec.msgpack.encode(_Envelope(FORMAT, kept, lost, payload)), kept, lost


def restore(language: Language, data: bytes) -> list[str]:
    """Load into a new `Language`. Returns the names that did not come back, whether lost in saving or now."""
    try:
        envelope = msgspec.msgpack.decode(data, type=_Envelope)
    except ValueError:
        return ["all variables"]
    with _undisturbed(language):
        restored, captured = load_session(language, envelope.payload) if envelope.format == FORMAT else (set(), {})
    lost = envelope.lost + [name for name in envelope.kept if name not in restored]
    for name in lost:
        language.namespace.pop(name, None)  # a variable named `json` must not turn back into the module
    return lost + settings.apply(language, captured)
