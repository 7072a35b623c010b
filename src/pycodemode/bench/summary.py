"""Figures from rows, and the table for a terminal."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import TypeVar

from pycodemode.bench.modes import MODES
from pycodemode.bench.results import Row

_K = TypeVar("_K", bound=Hashable)
Table = list[list[str]]  # the first row holds the headings

SCRIPTED_NOTE = (
    "The scripted model plays a reference solution. It measures what each protocol costs in tokens and turns, and "
    "says nothing of any model's skill."
)


def grouped(rows: Iterable[Row], key: Callable[[Row], _K]) -> dict[_K, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def wilson(rate: float, count: int) -> tuple[float, float]:
    """The 95% interval of a proportion."""
    z2 = 1.96**2 / count
    centre, half = rate + z2 / 2, math.sqrt(z2 * rate * (1 - rate) + z2**2 / 4)
    return max(0, (centre - half) / (1 + z2)), min(1, (centre + half) / (1 + z2))


def task_means(rows: Iterable[Row], figure: str) -> dict[str, float]:
    """A figure for each task, over its repeats. A run that an error cut short would look cheap, so it is left out."""
    whole = [row for row in rows if row.outcome not in ("provider_error", "context_overflow")]
    known = [row for row in whole if getattr(row, figure) is not None]
    return {task: fmean(getattr(r, figure) for r in runs) for task, runs in grouped(known, lambda r: r.task).items()}


@dataclass(frozen=True)
class Group:
    """The runs of one model, at one catalog size, in one mode."""

    model: str
    tools: int
    mode: str
    rows: list[Row]

    @property
    def success(self) -> tuple[float, float, float] | None:
        """The rate and its interval. Repeats of a task are not independent, so each task counts once."""
        judged = grouped((row for row in self.rows if row.outcome != "provider_error"), lambda row: row.task)
        if not judged:
            return None
        rate = fmean(fmean(row.passed for row in runs) for runs in judged.values())
        return rate, *wilson(rate, len(judged))

    def mean(self, figure: str) -> float | None:
        means = task_means(self.rows, figure)
        return fmean(means.values()) if means else None

    def count(self, outcome: str) -> int:
        return sum(row.outcome == outcome for row in self.rows)


def groups_of(rows: Iterable[Row]) -> list[Group]:
    groups = grouped(rows, lambda row: (row.model, row.tools, row.mode))
    return [Group(*key, groups[key]) for key in sorted(groups, key=lambda key: (*key[:2], MODES.index(key[2])))]


@dataclass(frozen=True)
class Ratio:
    """One mode's figure as a share of another's, over the tasks that both finished."""

    total: float
    median: float
    higher: list[str]
    tasks: int


def ratio(rows: Iterable[Row], baseline: Iterable[Row], figure: str = "input_tokens") -> Ratio | None:
    ours, theirs = task_means(rows, figure), task_means(baseline, figure)
    if not (shared := [task for task in ours if theirs.get(task)]):
        return None
    return Ratio(
        sum(ours[task] for task in shared) / sum(theirs[task] for task in shared),
        median(ours[task] / theirs[task] for task in shared),
        [task for task in shared if ours[task] > theirs[task]],
        len(shared),
    )


def shown(value: float | None, form: str) -> str:
    return "-" if value is None else form.format(value)


def summary_table(groups: Sequence[Group]) -> Table:
    """One model's groups. Figures are means for a run, and the last three columns are counts."""
    table = [["mode", "tools", "runs", "passed (95% CI)", "turns", "input", "cached", "output", "cost", "time"]]
    table[0] += ["stray", "overflow", "errors"]
    forms = {"turns": "{:.1f}", "input_tokens": "{:,.0f}", "cached_tokens": "{:,.0f}", "output_tokens": "{:,.0f}"}
    forms |= {"cost": "${:.4f}", "seconds": "{:.1f}s"}
    for group in groups:
        passed = "{:.0f}% ({:.0f}-{:.0f})".format(*(100 * x for x in group.success)) if group.success else "-"
        means = [shown(group.mean(figure), form) for figure, form in forms.items()]
        counts = sum(row.stray_writes for row in group.rows), *map(group.count, ("context_overflow", "provider_error"))
        table.append([group.mode, f"{group.tools:,}", str(len(group.rows)), passed, *means, *map(str, counts)])
    return table


def comparison_table(groups: Sequence[Group]) -> Table:
    """Code mode's input tokens as a share of each baseline's, for one model."""
    table = [["input tokens", "tools", "in total", "median task", "tasks where code uses more"]]
    for code in (group for group in groups if group.mode == "code"):
        for other in groups:
            if other.tools == code.tools and other.mode in MODES[:2] and (found := ratio(code.rows, other.rows)):
                shares = [f"{found.total:.2f}", f"{found.median:.2f}", f"{len(found.higher)} of {found.tasks}"]
                table.append([f"code / {other.mode}", f"{code.tools:,}", *shares])
    return table


def by_model(rows: Iterable[Row]) -> dict[str, list[Group]]:
    return {model: groups_of(some) for model, some in sorted(grouped(rows, lambda row: row.model).items())}


def terminal_text(rows: Sequence[Row]) -> str:
    parts = []
    for model, groups in by_model(rows).items():
        parts.append(f"{model}\n{_aligned(summary_table(groups))}")
        if len(comparison := comparison_table(groups)) > 1:
            parts.append(_aligned(comparison))
        if model == "scripted":
            parts.append(SCRIPTED_NOTE)
    if refused := sum(row.refused_calls for row in rows):
        parts.append(f"The policy refused {refused} of the calls. If the tasks need them, pass --allow SERVER.TOOL.")
    return "\n\n".join(parts)


def _aligned(table: Table) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in table)
