"""Runs a row: the contenders take turns, round after round, on the same scripts, and every answer is compared."""

import json
import select
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import peers
import scripts
import toolbox
from common import over_tree, pss_mb, with_bytecode

PATIENCE_SECONDS = 180
SETTLE_SECONDS = 0.3
# These start a process for each figure, so they get fewer rounds.
SLOW_METHODS = {"first_burst": 3, "memory_per_session": 2, "fixed_memory": 2}


class Failed(Exception):
    pass


class Remote:
    """A `Player`, from the outside."""

    def __init__(self, name, tools, state):
        self.name = name
        command = [peers.python_for(name), Path(__file__).with_name("player.py"), name, str(tools)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        variables = with_bytecode(PYCODEMODE_STATE=state, **(toolbox.FOR_PYDANTIC if name == "harness" else {}))
        self.process = subprocess.Popen(command, env=variables, text=True, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        self.process.kill()

    def play(self, method, codes=(), pause=0):
        with suppress(BrokenPipeError):
            print(json.dumps([method, codes, pause]), file=self.process.stdin, flush=True)
        answered, _, _ = select.select([self.process.stdout], [], [], PATIENCE_SECONDS)
        if not (answered and (line := self.process.stdout.readline())):
            raise Failed(f"{self.name} gave no answer")
        return json.loads(line)

    def memory(self):
        time.sleep(SETTLE_SECONDS)
        return over_tree(self.process.pid, pss_mb)


class Match:
    def __init__(self, state, rounds):
        self.state, self.rounds = state, rounds
        self.compared = 0
        self._players = {}
        self._referee = Remote("cpython", 5000, state)
        self._expected = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._referee:
            self._keep_only([])

    def run(self, row, sides):
        """Each side's figure in each round."""
        own_method = getattr(self, row.method, None)
        self._keep_only([] if own_method else sides)
        figures = {side: [] for side in sides}
        try:
            if not own_method:
                self._prepare(row, sides)
            elif row.method == "cold_start":
                self._round(row, sides, own_method)  # compiles the bytecode, and fills the file cache
            for number in range(min(self.rounds, SLOW_METHODS.get(row.method, self.rounds))):
                turn = number % len(sides)
                for side, found in self._round(row, sides[turn:] + sides[:turn], own_method or self._warm).items():
                    figures[side].append(found)
        except Failed:
            self._keep_only([])
            raise
        return figures

    def cold_start(self, row, side, codes):
        began = time.perf_counter()
        with Remote(*side, self.state) as player:
            samples = player.play("kept_sessions", codes)
            milliseconds = (time.perf_counter() - began) * 1000
        self._compare(player, codes, samples)
        return milliseconds

    def first_burst(self, row, side, codes):
        with Remote(*side, self.state) as player:
            self._play(player, "new_session", codes[: len(row.templates)])
            return median(self._play(player, "all_at_once", codes, SETTLE_SECONDS))

    def fixed_memory(self, row, side, codes):
        with Remote(*side, self.state) as player:
            self._play(player, "kept_sessions", codes)
            return player.memory()

    def memory_per_session(self, row, side, codes):
        """The growth of every process together. Sessions arrive slowly enough that no pool gains spare workers."""
        with Remote(*side, self.state) as player:
            self._play(player, "kept_sessions", codes[: len(row.templates)], 0.03)
            before = player.memory()
            self._play(player, "kept_sessions", codes, 0.03)
            return (player.memory() - before) / len(codes)

    def _prepare(self, row, sides):
        """A new session for each side, its earlier scripts, and one untimed run of each kind of script."""
        earlier = scripts.fresh(scripts.MIXED, row.earlier)
        warming = scripts.fresh(row.templates, row.batch if row.method == "all_at_once" else len(row.templates))
        for side in sides:
            if side not in self._players:
                self._players[side] = Remote(*side, self.state)
            player = self._players[side]
            player.play("reset")
            if earlier:
                self._play(player, "same_session", earlier)
            self._play(player, row.method, warming)

    def _round(self, row, sides, measure):
        codes = scripts.fresh(row.templates, row.batch)
        self._expect(codes)
        return {side: measure(row, side, codes) for side in sides}

    def _warm(self, row, side, codes):
        time.sleep(0.05)  # for what the last contender left to do in the background
        return median(self._play(self._players[side], row.method, codes, row.pause))

    def _play(self, player, method, codes, pause=0):
        samples = player.play(method, codes, pause)
        self._compare(player, codes, samples)
        return [milliseconds for milliseconds, _ in samples]

    def _expect(self, codes):
        if new := [code for code in codes if code not in self._expected]:
            answers = [answer for _, answer in self._referee.play("new_session", new)]
            self._expected.update(zip(new, answers, strict=True))

    def _compare(self, player, codes, samples):
        """With what CPython gives. Our answer is all the text that a model would read, so a note fails it too."""
        self._expect(codes)
        for code, (_, answer) in zip(codes, samples, strict=True):
            self.compared += 1
            if str(answer).strip() != str(self._expected[code]):
                raise Failed(f"{player.name} answered {answer!r}, not {self._expected[code]!r}, to:\n{code}")

    def _keep_only(self, sides):
        for side in self._players.keys() - set(sides):
            self._players.pop(side).__exit__()
