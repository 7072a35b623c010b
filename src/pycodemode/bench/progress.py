"""A progress bar: redrawn in place on a terminal, and a line for each tenth in a log."""

from typing import TextIO

from pycodemode.bench.results import Results

_WIDTH = 30


class Progress:
    def __init__(self, results: Results, stream: TextIO) -> None:
        self._results = results
        self._stream = stream
        self._tenths = -1

    def __call__(self, done: int, total: int) -> None:
        spent = f", ${self._results.spent:.2f} spent" if self._results.spent else ""
        line = f"[{'#' * (_WIDTH * done // total):.<{_WIDTH}}] {done}/{total} runs{spent}"
        if self._stream.isatty():
            print(f"\r{line}", end="", file=self._stream, flush=True)
        elif self._tenths != (tenths := 10 * done // total):
            self._tenths = tenths
            print(line, file=self._stream, flush=True)

    def end(self) -> None:
        if self._stream.isatty():
            print(file=self._stream)
