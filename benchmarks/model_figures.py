"""Run the scripted benchmark, and rewrite the tables and the plot of docs/model-benchmark.md. Takes a minute."""

import asyncio
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from common import rewrite, table

from pycodemode.bench.plots import bar_chart
from pycodemode.bench.progress import Progress
from pycodemode.bench.results import Results
from pycodemode.bench.runner import Benchmark, Plan
from pycodemode.bench.suites import SimulatedSuite
from pycodemode.bench.summary import grouped, groups_of, ratio, task_means
from pycodemode.bench.tasks import TASKS

PAGE = Path(__file__).parent.parent / "docs" / "model-benchmark.md"
OWN = SimulatedSuite.session_tools
SIZES = (OWN, 150, 500, 1000)
# With no faulty script to stop, code-unchecked would only repeat code's figures.
MODES = ("direct", "search", "code")
GOALS = (
    ("A tenth of `direct` at 500 tools", 500, "direct", None, 0.1),
    ("Half of `search` at 500 tools", 500, "search", None, 0.5),
    ("No more than `direct` on small jobs, at 500 tools", 500, "direct", "small", 1),
    (f"No more than `direct` on small jobs, at {OWN} tools", OWN, "direct", "small", 1),
)


def figures(rows):
    runs = grouped(rows, lambda row: (row.tools, row.mode))

    def against(tools, baseline, kind=None):
        ours, theirs = ([row for row in runs[tools, mode] if kind in (None, row.kind)] for mode in ("code", baseline))
        return ratio(ours, theirs)

    def goal(title, tools, baseline, kind, most):
        found = against(tools, baseline, kind)
        shares = [f"{share:.2f}, {'met' if share <= most else '**missed**'}" for share in (found.total, found.median)]
        return title, *shares

    def totals(group):
        tokens = task_means(group.rows, "input_tokens").values()
        output = sum(row.output_tokens for row in group.rows)
        cells = f"{sum(tokens):,.0f}", f"{median(tokens):,.0f}", f"{output:,}", f"{group.mean('turns'):.1f}"
        return f"{group.tools:,}", f"`{group.mode}`", *cells

    def losses(tools, baseline):
        found = against(tools, baseline)
        return f"{tools:,}", f"`{baseline}`", f"{found.total:.2f}", f"{found.median:.2f}", len(found.higher)

    columns = [(OWN, "direct"), (OWN, "search"), (500, "direct"), (500, "search")]

    def by_kind(kind, tasks):
        return kind, len(tasks), *(f"{against(*column, kind).total:.2f}" for column in columns)

    return {
        "goals": table(("Goal for `code`'s input tokens", "In total", "Median task"), [goal(*each) for each in GOALS]),
        "totals": table(
            ("Tools", "Mode", "Input, all tasks", "Input, median task", "Output, all tasks", "Mean turns"),
            map(totals, groups_of(rows)),
        ),
        "shares": table(
            ("Tools", "Baseline", "In total", "Median task", f"Tasks of {len(TASKS)} where `code` uses more"),
            [losses(tools, baseline) for tools in SIZES for baseline in MODES[:2]],
        ),
        "kinds": table(
            ("Kind", "Tasks", *(f"`{mode}`, {tools} tools" for tools, mode in columns)),
            [by_kind(*each) for each in grouped(TASKS, lambda task: task.kind).items()],
        ),
        "losses": f"At 500 tools, `code` uses more than `search` on: {', '.join(against(500, 'search').higher)}.",
    }


async def main():
    plan = Plan(SimulatedSuite(), ["scripted"], MODES, SIZES)
    with TemporaryDirectory() as folder, Results(Path(folder), plan.settings) as results:
        progress = Progress(results, sys.stderr)
        await Benchmark(plan, results, progress).run()
        progress.end()
    rows = sorted(results.rows, key=lambda row: row.task)
    if failed := [row.run for row in rows if not row.passed]:
        sys.exit(f"The reference solutions failed, so their figures mean nothing: {failed}")

    for name, text in figures(rows).items():
        rewrite(name, f"\n{text}\n", PAGE)
    groups = groups_of(rows)
    means = [group.mean("input_tokens") for group in groups]
    plot = bar_chart("Mean input tokens for a task, scripted model", groups, means, "{:,.0f}")
    PAGE.with_suffix(".svg").write_text(f"{plot}\n", encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(main())
