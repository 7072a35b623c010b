"""Freezing for an approval, and bringing another process to the same point."""

import json
import random
import select
import time

import pytest

from pycodemode import wire


def save(worker):
    worker.send(wire.Save())
    return worker.receive().data


def replay(worker, data):
    worker.send(wire.Replay(data))
    return worker.serve(probe=False)


def contents(calls):
    return sorted((call.path.tool, call.arguments) for call in calls)


def assert_replays(first, second, code):
    """Both workers wait for the same calls, and then show the same."""
    assert first.run(code, record=True) == wire.Idle()
    assert replay(second, save(first)) == wire.Idle()
    assert contents(second.seen[:-1]) == contents(first.waiting)
    assert second.printed() == first.printed()
    done = second.approve()
    assert done.outcome == "ok", done
    assert done.output == first.approve().output


def test_one_gather_freezes_once_with_all_its_calls_waiting(worker):
    code = "async def one(n):\n    await tools.api.write(n=n)\nlen(await asyncio.gather(*map(one, range(42))))"
    assert worker.run(code) == wire.Idle()
    assert len(worker.waiting) == 42
    assert worker.approve().output == ["42\n"]


def test_time_spent_frozen_does_not_count(worker):
    worker.start(
        "async with asyncio.timeout(1):\n    await tools.api.write()\n    await asyncio.sleep(0.001)\n'in time'"
    )
    assert worker.serve() == wire.Idle()
    time.sleep(1.1)
    assert worker.approve().output == ["in time\n"]


def test_a_script_that_never_idles_is_frozen_too_and_can_be_replayed(new_worker):
    code = "task = asyncio.create_task(tools.api.write())\nwhile not task.done():\n    await asyncio.sleep(0)\n'out'"
    assert_replays(new_worker(), new_worker(), code)


def test_stop_cannot_be_caught(worker):
    worker.run("kept = 1\ntry:\n    await tools.api.write()\nexcept BaseException:\n    await tools.api.echo()")
    worker.send(wire.Stop())
    done = worker.receive()
    assert done.outcome == "interrupted" and "line 3" in done.error
    assert worker.output("kept") == "1\n"


def test_a_blocking_request_can_be_frozen_saved_and_stopped(new_worker):
    first, second = new_worker(), new_worker()
    first.start("print(load('a', 'first'))\nload('b')", record=True)
    first.send(first.answer(first.receive()))
    assert first.receive() == wire.Load("b")
    first.send(wire.Probe())
    assert first.receive() == wire.Idle()
    second.send(wire.Replay(save(first)))
    assert [second.receive(), second.receive()] == [wire.Load("b"), wire.Idle()]
    second.send(wire.Continue(), wire.Answer([b"2", True]))
    assert second.receive().output == ["first\n2\n"]
    first.send(wire.Stop())
    assert first.receive().outcome == "interrupted"
    assert first.output("load('c', 3)") == "3\n"


def test_clocks_entropy_and_the_store_replay(new_worker):
    first, second = new_worker(), new_worker()
    first.output("from time import time as now\nimport random\nearlier = random.random()")
    code = """
import datetime as d, os, secrets, time, uuid
store("n", load("n", 0) + 1)
class Moment(d.datetime): pass
seen = [earlier, load("n"), now(), time.monotonic_ns(), time.perf_counter(), time.process_time(), time.strftime("%c"),
        d.datetime.now(), d.datetime.now(d.UTC), Moment.now(), d.datetime.today(), d.date.today(), time.gmtime(),
        random.random(), random.Random().random(), random.SystemRandom().random(), os.urandom(4), uuid.uuid4(),
        secrets.token_hex(), asyncio.get_running_loop().time(), list({"a", "b", "c", "d"}), hasattr(tools, "nope")]
print(seen)
start = time.monotonic()
await tools.api.write(seen=str(seen))
random.random(), 0 < time.monotonic() - start < 60
"""
    assert_replays(first, second, code)
    assert first.stored and not second.stored


def test_numpy_replays(new_worker, data_template):
    code = "import numpy as np, pandas as pd\n"
    code += "await tools.api.write(a=np.random.rand(), b=np.random.default_rng().random(), c=pd.Timestamp.now())"
    assert_replays(new_worker(data_template), new_worker(data_template), code)


@pytest.mark.parametrize(
    "middle",
    [
        "for next_one in asyncio.as_completed([fetch(n) for n in range(20)]):\n    order.append(await next_one)",
        "done, _ = await asyncio.wait([asyncio.create_task(fetch(n)) for n in range(20)])\n"
        "for task in done:\n    order.append(await fetch(task.result()))",
        "order = await asyncio.gather(*(tools.api.echo() for _ in range(5)), tools.api.fail(), return_exceptions=True)",
        "order = [asyncio.run(fetch(1)), await asyncio.to_thread(load, 'k', 2), await fetch(3)]",
        "try:\n    await asyncio.wait_for(asyncio.sleep(999), 0.01)\nexcept TimeoutError:\n    order = [1]",
        "order = sorted(await asyncio.gather(*(tools.api.echo(n=k.n) for k in {Key(n) for n in range(30)})), key=str)",
    ],
)
def test_concurrent_scripts_replay(new_worker, middle):
    first, second = new_worker(), new_worker()
    first.output("noise = [object() for _ in range(999)][::7]\nclass Key:\n    def __init__(self, n): self.n = n")
    code = f"""
gate, order = asyncio.Semaphore(3), []
async def fetch(n):
    async with gate:
        await asyncio.sleep(n % 3 / 1000)
        return (await tools.api.echo(n=n))["n"]
{middle}
print(order)
await asyncio.gather(tools.api.write(order=str(order)), tools.api.write())
"""
    assert_replays(first, second, code)


def test_a_replay_waits_for_no_sleep(new_worker):
    first, second = new_worker(), new_worker()
    first.output("class Nap:\n    seconds = 0.001\nnap = (n for n in [1])")  # a generator is not saved
    code = "import time\ns = 0.001 if 'nap' in globals() else 999\ntime.sleep(s)\n"
    code += "await asyncio.sleep(0.001)\nawait tools.api.write()"
    assert_replays(first, second, code)


def test_a_replayed_script_can_pause_and_move_again(new_worker):
    worker = new_worker()
    worker.run(
        "import uuid\nids = []\nfor _ in range(3):\n    ids += [await tools.api.write(id=uuid.uuid4())]\nids",
        record=True,
    )
    approved = []
    for _ in range(3):
        data, expected, worker = save(worker), contents(worker.waiting), new_worker()
        assert replay(worker, data) == wire.Idle() and contents(worker.seen[:-1]) == expected
        approved.append(json.loads(worker.waiting[0].arguments))
        outcome = worker.approve()
    assert outcome.output == [f"{approved}\n"]


def test_a_reply_that_arrives_while_frozen_is_not_asked_for_again(new_worker):
    first, second = new_worker(), new_worker()
    first.run("await asyncio.gather(tools.api.write(n=1), tools.api.write(n=2))", record=True)
    first.send(first.reply(first.waiting[0]))
    replay(second, save(first))
    assert contents(second.waiting) == contents(first.waiting[1:])
    assert second.approve().output == ["[{'n': 1}, {'n': 2}]\n"]


def test_last_calls_and_last_output_replay(new_worker):
    first = new_worker()
    first.run("print('x' * 999)\nawait tools.api.echo(n=1)\n1 / 0", chars=200)
    assert_replays(first, new_worker(), "await tools.api.write(r=last_calls()[0].result, n=len(last_output()))")


@pytest.mark.parametrize(
    "other_path",
    ["await tools.api.write(n=2)", "await tools.api.echo(n=2)", "store('k', 1)", "raise SystemExit", "1 / 0"],
)
def test_another_path_diverges_and_sends_nothing(new_worker, other_path):
    first, second = new_worker(), new_worker()
    first.output("unsaved = (n for n in [1])")
    code = "await tools.api.echo(n=1)\ntools.api.write\n"
    code += f"if 'unsaved' not in globals():\n    {other_path}\nawait tools.api.write(n=1)"
    first.run(code, record=True)
    assert replay(second, save(first)).outcome == "diverged"
    assert len(second.seen) == 1
    assert second.output("await tools.api.echo()") == "{}\n"


def test_what_cannot_be_replayed_says_so_and_still_continues(worker):
    for code, record in (("", False), ("import os\nfor _ in range(70): os.urandom(1 << 20)\n", True)):
        worker.run(code + "await tools.api.write()", record=record)
        assert save(worker) is None
        assert worker.approve().outcome == "ok"
    assert replay(worker, b"damaged").outcome == "diverged"


RACES = """
import random, time
trace, gate = [], asyncio.Semaphore(4)
async def step(name):
    match random.randrange(7):
        case 0: await asyncio.sleep(random.random() / 500)
        case 1: await asyncio.sleep(0)
        case 2: store("k", name)
        case 3: await tools.api.echo()
        case 4:
            async with gate: await tools.api.echo(at=time.time())
        case 5:
            try: await asyncio.wait_for(tools.api.echo(name=name), 0.001)
            except TimeoutError: trace.append("late")
        case 6:
            racers = [asyncio.create_task(tools.api.echo(racer=n)) for n in range(3)]
            done, rest = await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
            trace.append([task.result() for task in done])
            for task in rest: task.cancel()
    trace.append(name)
async def job(name):
    for n in range(8):
        await step(name)
        if name == 0 and n == 5:
            await tools.api.write(trace=trace)
await asyncio.gather(*map(job, range(6)))
"""


def test_races_replay_whatever_the_order_and_timing_of_replies(new_worker):
    generator = random.Random(1)
    for _ in range(15):
        first, second, unanswered = new_worker(), new_worker(), {}
        first.start(RACES + "print(trace)", record=True)
        while True:
            if not (first.inbox or select.select([first.socket], [], [], 0.0005)[0]):
                ready = [number for number, call in unanswered.items() if call.path.tool == "echo"]
                if ready and generator.random() < 0.7:
                    first.send(first.reply(unanswered.pop(generator.choice(ready))))
            elif isinstance(message := first.receive(), wire.Idle):
                break
            elif isinstance(message, wire.Ask):
                first.send(first.answer(message))
            elif isinstance(message, wire.Cancel):
                unanswered.pop(message.id, None)
            else:
                unanswered[message.id] = message
                if message.path.tool == "write":
                    first.send(wire.Probe())
        second.send(wire.Replay(save(first)))
        while isinstance(second.receive(), wire.Call):
            pass
        assert second.seen[-1] == wire.Idle()
        assert contents(second.seen[:-1]) == contents(unanswered.values())
