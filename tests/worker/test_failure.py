"""Errors, interrupts and memory."""

import os
import select
import time

import pytest

from pycodemode import wire


def interrupt(worker, code):
    """Run a script until it prints "go", and then interrupt it as the host does."""
    worker.start(code, known=[wire.ToolPath("api", None, "write")])
    while "go" not in worker.printed():
        time.sleep(0.002)
    time.sleep(0.02)
    while True:
        os.kill(worker.pid, wire.INTERRUPT)
        while worker.inbox or select.select([worker.socket], [], [], 0.1)[0]:
            if isinstance(message := worker.receive(), wire.Done):
                return message


def test_a_traceback_has_only_the_scripts_own_lines(worker):
    worker.output("def parse(text):\n    return json.loads(text)")
    done = worker.run("print('so far')\nasync def main():\n    parse('')\nasyncio.run(main())")
    assert (done.outcome, done.output) == ("error", ["so far\n"])
    assert done.error == (
        "Traceback:\n"
        "  line 4: asyncio.run(main())\n"
        "  line 3, in main: parse('')\n"
        "  line 2 of an earlier script, in parse: return json.loads(text)\n"
        "JSONDecodeError: Expecting value: line 1 column 1 (char 0)"
    )


def test_recursion_is_an_ordinary_error_and_is_folded(worker):
    for body in ("f(n)", "g(n)", "store('k', n) or f(n)", "asyncio.run(tools.api.echo()) or f(n)"):
        done = worker.run(f"def f(n): return {body}\ndef g(n): return f(n)\nf(1)")
        assert done.outcome == "error" and "RecursionError" in done.error and len(done.error) < 600


def test_causes_and_groups_are_readable(worker):
    done = worker.run("try:\n    {}['k']\nexcept KeyError as error:\n    raise ValueError('v') from error")
    assert done.error.endswith("KeyError: 'k'\nThat caused:\n  line 4: raise ValueError('v') from error\nValueError: v")
    done = worker.run(
        "async def bad(n):\n    raise ValueError(n)\nasync with asyncio.TaskGroup() as group:\n"
        "    for n in range(50):\n        group.create_task(bad(n))"
    )
    assert "  |   line 2, in bad: raise ValueError(n)\n  | ValueError: 2\n  | and 47 more" in done.error
    assert len(worker.run("raise ValueError('x' * 1_000_000)").error) < 5000
    assert worker.run("await asyncio.sleep(0)\nnext(iter([]))").error.endswith("next(iter([]))\nStopIteration")


def test_exit_zero_is_a_normal_end(worker):
    for before in ("", "await asyncio.sleep(0)\n"):
        done = worker.run(f"import sys\n{before}print(1)\nsys.exit(0)\nprint(2)")
        assert (done.outcome, done.output, done.notes) == ("ok", ["1\n"], [])
        assert worker.run(f"{before}sys.exit(3)").error.endswith("SystemExit: 3")


def test_a_misread_result_names_its_tool(worker):
    worker.replies["items"] = {"parts": ['{"rows": [{"id": 1, "owner": null, "tags": []}]}']}
    worker.output("rows = json.loads(await tools.api.items())['rows']\nown = {'a': 1}\nr = await tools.api.echo(x=1)")
    suspects = {
        "r['y']": ["echo"],
        "r.x": ["echo"],
        "(await tools.api.echo(x=2))['y']": ["echo"],
        "(await tools.api.items())['rows']": ["items"],
        "rows[0]['owner']['name']": ["items"],
        "[row['name'] for row in rows]": ["items"],
        "for row in rows:\n    row['tags'][0]": ["items"],
        "print(rows, own['b'])": [],
        "own[r['x']]": [],
    }
    for code, expected in suspects.items():
        assert [path.tool for path in worker.run(code).suspects] == expected, code


@pytest.mark.parametrize(
    "stuck",
    [
        "while True: pass",
        "time.sleep(999)",
        "await asyncio.sleep(999)",
        "await tools.api.write()",
        "asyncio.run(asyncio.sleep(999))",
        "while True: await asyncio.sleep(0)",
        "await asyncio.gather(spin(), spin(), return_exceptions=True)",
        "await asyncio.to_thread(lambda: [0 for _ in iter(int, 1) if _])",
        "asyncio.create_task(stubborn()); await asyncio.sleep(0)",
    ],
)
def test_an_interrupt_stops_the_script_and_keeps_its_variables(worker, stuck):
    worker.output(
        "import time\nasync def spin():\n    while True:\n        try: sum(range(99))\n        except: pass\n"
        "async def stubborn():\n    while True:\n        try: await asyncio.sleep(999)\n        except: pass"
    )
    done = interrupt(worker, f"kept = 7\nprint('go')\n{stuck}")
    assert (done.outcome, done.output) == ("interrupted", ["go\n"])
    assert "line " in done.error and "Interrupted" not in done.error
    os.kill(worker.pid, wire.INTERRUPT)
    assert worker.output("await tools.api.echo(n=kept)") == "{'n': 7}\n"


def test_interrupts_at_any_moment_never_tear_a_frame(worker):
    code = (
        "while True:\n    await asyncio.gather(*(tools.api.echo(s='x' * 30_000) for _ in range(5)))\n    store('k', 1)"
    )
    for messages in range(1, 40):
        worker.start(code)
        while not isinstance(message := worker.receive(), wire.Done):
            worker.send(worker.answer(message) if isinstance(message, wire.Ask) else worker.reply(message))
            if len(worker.seen) >= messages:
                os.kill(worker.pid, wire.INTERRUPT)
        assert message.outcome == "interrupted"
        assert worker.output("store('k', 2)\nload('k'), await tools.api.echo()") == "(2, {})\n"


def test_running_out_of_memory_leaves_the_worker_usable(worker):
    worker.output("ballast = bytes(480 << 20)")
    for grow in ("bytes(1 << 20)", "[len(hog)]", "asyncio.ensure_future(asyncio.sleep(1))"):
        done = worker.run(f"print('so far')\nhog = []\nwhile True: hog.append({grow})")
        assert (done.outcome, done.output) == ("memory", ["so far\n"])
        assert worker.output("del hog\n1") == "1\n"
