"""Questions for the person at the terminal. They go to the terminal itself, so that a pipe cannot answer."""

import asyncio
import json
import os
from typing import Literal

from pycodemode import Question

Answer = bool | Literal["run", "session", "always"] | None

_ANSWERS: dict[str, Answer] = {"y": True, "n": False, "r": "run", "s": "session", "a": "always", "l": None}
_WORDS = {"yes", "no", "run", "session", "always", "later"}
_PROMPT = "Approve? [y]es, [n]o, [l]ater; or these tools for this [r]un, this [s]ession, [a]lways: "


def printable(text: str) -> str:
    """Control characters in a script or an argument could redraw the screen and hide what is being approved."""
    return "".join(c if c.isprintable() or c in "\n\t" else c.encode("unicode_escape").decode() for c in text)


def has_terminal() -> bool:
    """Whether a person can be asked: there is a terminal, and this process is in its foreground."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def describe(question: Question) -> str:
    who = f"session {question.session}" + ("" if question.context is None else f", for {question.context}")
    script = [f"  | {line}" for line in question.code.splitlines()]
    calls = [f"  {call.path} {json.dumps(call.arguments, ensure_ascii=False)}" for call in question.calls]
    count = "1 call needs" if len(calls) == 1 else f"{len(calls)} calls need"
    return printable("\n".join([f"\nThis script ({who}):", *script, f"{count} your approval:", *calls, ""]))


async def ask_on_terminal(question: Question) -> Answer:
    """An `approve` callback. With no terminal, or no answer, the run stays paused."""
    if not has_terminal():
        return None
    import termios

    with open("/dev/tty", "rb", buffering=0) as keyboard, open("/dev/tty", "w", errors="replace") as screen:
        # What was typed before the question was shown is no answer to it.
        termios.tcflush(keyboard, termios.TCIFLUSH)
        screen.write(describe(question))
        while True:
            print(_PROMPT, end="", file=screen, flush=True)
            await readable(keyboard.fileno())
            if not (line := keyboard.read(1024)):
                return None
            word = line.decode(errors="replace").strip().lower()
            if word in _ANSWERS or word in _WORDS:
                return _ANSWERS[word[0]]


async def readable(descriptor: int) -> None:
    """Polls, since kqueue cannot watch a terminal and a blocked thread cannot be cancelled."""
    import select

    while not select.select([descriptor], [], [], 0)[0]:
        await asyncio.sleep(0.05)
