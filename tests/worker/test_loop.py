"""asyncio and threads, with tool calls inside."""

import json

import pytest

from pycodemode import wire

MAIN = "async def main():\n    await asyncio.sleep(0.001)\n    return (await tools.api.echo(n=1))['n']\n"
WAYS_TO_RUN = [
    "asyncio.run(main())",
    "asyncio.get_event_loop().run_until_complete(main())",
    "loop = asyncio.new_event_loop()\nasyncio.set_event_loop(loop)\n"
    "n = loop.run_until_complete(main())\nloop.close()\nn",
    "with asyncio.Runner() as runner:\n    n = runner.run(main())\nn",
    "from concurrent.futures import ThreadPoolExecutor\n"
    "with ThreadPoolExecutor() as pool:\n    n = pool.submit(asyncio.run, main()).result()\nn",
    "await asyncio.to_thread(asyncio.run, main())",
    "loop = asyncio.get_running_loop()\n"
    "await asyncio.to_thread(lambda: asyncio.run_coroutine_threadsafe(main(), loop).result())",
    "loop = asyncio.new_event_loop()\ntask = loop.create_task(main())\n"
    "task.add_done_callback(lambda _: loop.stop())\nloop.run_forever()\ntask.result()",
    "def wrapper():\n    return asyncio.run(main())\nasync def outer():\n    return wrapper()\nasyncio.run(outer())",
]


@pytest.mark.parametrize("way", WAYS_TO_RUN)
def test_every_way_to_run_a_coroutine_works_with_and_without_top_level_await(worker, way):
    for before in ("", "await asyncio.sleep(0)\n"):
        done = worker.run(MAIN + before + way)
        assert (done.outcome, done.output, done.error, done.notes) == ("ok", ["1\n"], "", [])


def test_calls_in_gather_are_all_sent_before_any_reply(worker):
    worker.start("[r['n'] for r in await asyncio.gather(*(tools.api.echo(n=n) for n in range(300)))] == [*range(300)]")
    calls = []
    while len(calls) < 300:
        message = worker.receive()
        worker.send(worker.answer(message)) if isinstance(message, wire.Ask) else calls.append(message)
    worker.send(*map(worker.reply, reversed(calls)))
    assert worker.serve().output == ["True\n"]


def test_threads_ask_and_call_at_the_same_time(worker):
    code = """
def work(n):
    for i in range(20):
        store(f"k{n}", [n, i])
        assert load(f"k{n}") == [n, i]
    return asyncio.run(tools.api.echo(n=n))["n"]
async def calls():
    return sum([(await tools.api.echo(n=n))["n"] for n in range(50)])
await asyncio.gather(calls(), *(asyncio.to_thread(work, n) for n in range(4)))
"""
    assert worker.output(code) == "[1225, 0, 1, 2, 3]\n"


def test_a_thread_that_was_not_joined_is_waited_for(worker):
    code = "import threading, time\nthreading.Thread(target=lambda: (time.sleep(0.05), print('late'))).start()"
    assert worker.output(code) == "late\n"


def test_nothing_is_asked_between_scripts(worker):
    worker.output("class Keeper:\n    def __del__(self):\n        store('k', 1)\n        asyncio.run(tools.api.echo())")
    assert worker.run("def fail(keeper):\n    1 / 0\nfail(Keeper())").outcome == "error"
    assert worker.output("1") == "1\n"
    assert not worker.stored and not worker.sent(wire.Call)


def test_a_lock_made_by_one_script_serves_the_next(worker):
    worker.output(
        "gate = asyncio.Semaphore(1)\nasync def one():\n    async with gate:\n        await asyncio.sleep(0)\n"
        "async def both():\n    await asyncio.gather(one(), one())\nasyncio.run(both())"
    )
    assert worker.output("await both()\nasyncio.run(both())\n'fine'") == "fine\n"


def test_a_cancelled_call_is_cancelled_at_the_host(worker):
    worker.start("try:\n    await asyncio.wait_for(tools.api.write(), 0.01)\nexcept TimeoutError:\n    print('late')")
    assert worker.serve(probe=False).output == ["late\n"]
    assert [cancel.id for cancel in worker.sent(wire.Cancel)] == [worker.waiting[0].id]


def test_calls_in_flight_at_a_failure_are_left_to_finish_and_reach_last_calls(worker):
    for runner in ("await main()", "asyncio.run(main())"):
        worker.start(
            "async def main():\n    await tools.api.echo(n=1)\n"
            f"    await asyncio.gather(tools.api.write(n=2), tools.api.fail())\n{runner}"
        )
        assert worker.serve(probe=False).outcome == "error"
        assert not worker.sent(wire.Cancel)
        worker.send(worker.reply(worker.waiting[0]))
        worker.output("await tools.api.echo(n=9)")
        worker.run("1 / 0")
        assert worker.output("[(c.path, c.arguments, c.state, c.result) for c in last_calls()]") == (
            "[('tools.api.echo', {'n': 1}, 'completed', {'n': 1}),"
            " ('tools.api.write', {'n': 2}, 'completed', {'n': 2}),"
            " ('tools.api.fail', {}, 'failed', ToolError('it broke'))]\n"
        )


def test_last_calls_keeps_a_bounded_amount(worker):
    worker.replies["items"] = {"parts": ["x" * 15_000_000]}
    worker.run("for _ in range(3):\n    await tools.api.items()\n1 / 0")
    assert worker.output("len(last_calls()[1].result)") == "15000000\n"
    assert "not kept" in worker.run("last_calls()[2].result").error


def test_calls_that_never_left_are_reported(worker):
    done = worker.run("tools.api.echo(n=1)\nawait asyncio.sleep(0)\ntask = asyncio.create_task(tools.api.echo(n=2))")
    assert [json.loads(call.arguments) for call in done.unsent] == [{"n": 1}, {"n": 2}]
    assert (done.outcome, done.output, worker.sent(wire.Call)) == ("ok", [], [])


@pytest.mark.parametrize("use", ["main()", "main()\npass", "later = main()", "later = [main(), main()]"])
def test_a_coroutine_that_was_never_awaited_is_reported_once(worker, use):
    assert worker.run(MAIN + use).notes == ["main() was called but never awaited, so it did not run."]
    assert worker.run("2").notes == []


def test_leftover_tasks_are_cancelled_and_reported(worker):
    done = worker.run(
        "async def idle():\n    try:\n        await asyncio.sleep(999)\n    finally:\n        print('unwound')\n"
        "task = asyncio.create_task(idle())\nawait asyncio.sleep(0)"
    )
    assert done.output == ["unwound\n"]
    assert done.notes == ["1 task was still running at the end of the script, and cancelled: await each task."]


@pytest.mark.parametrize("keep", ["", "kept = "])
def test_a_task_that_died_unobserved_is_reported(worker, keep):
    done = worker.run(f"async def bad():\n    {{}}['k']\n{keep}asyncio.create_task(bad())\nawait asyncio.sleep(0.01)")
    assert done.outcome == "ok"
    assert done.notes == [
        "An error in the background was never awaited. Traceback:\n  line 2, in bad: {}['k']\nKeyError: 'k'"
    ]


def test_waiting_for_what_cannot_happen_fails_at_once(worker):
    done = worker.run("queue = asyncio.Queue()\nawait queue.get()")
    assert done.outcome == "error"
    assert "line 2: await queue.get()\nRuntimeError: the script waits for something that cannot happen" in done.error


def test_async_generators_and_task_groups_unwind(worker):
    code = """
async def pages():
    try:
        for n in range(9):
            yield await tools.api.echo(n=n)
    finally:
        print("closed")
async with asyncio.timeout(60), asyncio.TaskGroup() as group:
    task = group.create_task(tools.api.echo(n=5))
async for page in pages():
    break
print(page, task.result())
"""
    assert worker.output(code) == "{'n': 0} {'n': 5}\nclosed\n"


def test_a_gather_that_was_never_awaited_sends_nothing(worker):
    done = worker.run("asyncio.gather(tools.api.echo(), tools.api.echo())\npass")
    assert (len(done.unsent), len(done.notes), worker.sent(wire.Call)) == (2, 1, [])
