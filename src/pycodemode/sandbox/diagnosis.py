"""Which layers of confinement hold on this machine."""

from collections.abc import Sequence
from typing import NamedTuple

from pycodemode.errors import CodeModeError
from pycodemode.limits import Limits
from pycodemode.sandbox.pool import Pool

_MEANINGS = {
    "seccomp": "scripts cannot use the network, start or signal processes, or change files",
    "landlock": "scripts can read only Python's libraries",
    "seatbelt": "scripts can read only Python's libraries, and cannot use the network or start processes",
}


class Diagnosis(NamedTuple):
    """`problem` is None when scripts can run confined. `lines` says it all, for a person."""

    layers: list[str]
    problem: str | None
    lines: list[str]


async def diagnose(imports: Sequence[str] = ()) -> Diagnosis:
    """Start a real worker, which tries a file, a socket and a signal, and report what held."""
    pool = Pool(imports=imports, memory_mb=Limits().memory_mb, confined=True)
    try:
        worker = await pool.take()
        worker.close()
    except CodeModeError as error:
        return Diagnosis([], str(error), [str(error)])
    finally:
        await pool.aclose()
    lines = [f"{layer}: holds; {_MEANINGS[layer]}" for layer in worker.layers]
    if worker.layers == ["seccomp"]:
        lines.append("landlock: not available; seccomp denies opening files, and library files are handed over")
    return Diagnosis(worker.layers, None, lines)
