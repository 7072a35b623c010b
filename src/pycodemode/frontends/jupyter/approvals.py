"""Asking the person at the notebook. Nothing but a typed answer approves."""

import json
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from IPython.core.error import StdinNotImplementedError

from pycodemode import Question
from pycodemode.frontends.cli.terminal import Answer, printable

_WORDS: dict[str, Answer] = {"yes": True, "no": False, "run": "run", "session": "session", "always": "always"}
ANSWERS = _WORDS | {word[0]: answer for word, answer in _WORDS.items()}
_PROMPT = "Approve? [y]es, [n]o; or these tools for this [r]un, this [s]ession, [a]lways: "


def ask(question: Question) -> Answer:
    """None for an empty answer, and where nobody can type, as under nbconvert."""
    calls = (f"  {call.path} {json.dumps(call.arguments, ensure_ascii=False)}" for call in question.calls)
    print(printable("\n".join(["Waiting for your approval:", *calls])), flush=True)
    try:
        with _interruptible():
            while word := input(_PROMPT).strip().lower():
                if word in ANSWERS:
                    return ANSWERS[word]
    except (StdinNotImplementedError, EOFError, OSError):
        pass
    return None


@contextmanager
def _interruptible() -> Iterator[None]:
    """In a cell that awaits, the kernel hands an interrupt to its event loop, which `input` blocks."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
