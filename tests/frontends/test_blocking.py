import asyncio
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pycodemode import BlockingCodeMode, CodeMode, ConfigError, Functions, Session
from pycodemode.frontends.blocking import BlockingSession
from tests.frontends.support import WRITE, shop


def test_it_has_every_public_name():
    for ours, theirs in ((BlockingCodeMode, CodeMode), (BlockingSession, Session)):
        assert {name for name in dir(theirs) if name[0] != "_"} - set(dir(ours)) <= {"start", "aclose"}


def test_threads_share_a_host_and_a_session(host, session):
    session.exec("seen = []")

    def work(number):
        session.exec(f"seen.append({number})")
        return int(host.session().exec(f"{number} * 2").output)

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, range(16))) == list(range(0, 32, 2))
    assert sorted(session.variable("seen")) == list(range(16))
    with pytest.raises(LookupError, match="no variable"):
        session.variable("unseen")


async def test_it_works_where_a_loop_is_running(host, session):
    assert session.exec("await tools.shop.get_order(order=1)").status == "ok"
    assert host.search("refund")[0].path == "tools.shop.refund" and len(session.tools) == 2


def test_approvals_are_asked_on_the_waiting_thread():
    asked = []

    def approve(subject):
        asked.append((threading.current_thread(), len(cm.log()) > 0))
        return None if len(asked) == 1 else True

    with BlockingCodeMode(approve=approve, check=False) as cm:
        cm.add("shop", source := shop())
        session = cm.session()
        assert session.exec(WRITE).status == "paused" and not source.received
        assert session.resume(approve).status == session.exec(WRITE).status == "ok"
    assert asked == [(threading.current_thread(), True)] * 3 and len(source.received) == 2


def test_a_call_from_the_hosts_own_loop_is_refused(host, session):
    async def get_nested() -> str:
        return host.session().exec("1").text

    session.add("own", Functions(get_nested))
    assert "would never end" in session.exec("await tools.own.get_nested()").text


def test_closing_stops_a_script_on_another_thread():
    started = threading.Event()
    cm = BlockingCodeMode()
    session = cm.session()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(session.exec, "await asyncio.sleep(100)", on_event=lambda event: started.set())
        assert started.wait(60)
        cm.close()
        assert "cancelled" in running.result().text
    cm.close()
    session.close()
    with pytest.raises(ConfigError, match="has been closed"):
        session.exec("1")
    with pytest.raises(ConfigError, match="has been closed"):
        asyncio.run(cm.portal.run(session.inner.exec("1")))


INTERRUPTED = """
from pycodemode import BlockingCodeMode, Functions

def get_ready() -> None:
    print("ready", flush=True)

def refund() -> None:
    print("refunded", flush=True)

def approve(question):
    get_ready()
    return input() == "yes"

cm = BlockingCodeMode(approve=approve, check=False)
cm.add("app", Functions(get_ready, refund))
session = cm.session("kept")
for code in ("n = 1\\nawait tools.app.get_ready()\\nwhile True: pass", "n += 1\\nawait tools.app.refund()"):
    try:
        session.exec(code)
    except KeyboardInterrupt:
        print(session.exec("n").output.strip(), flush=True)
"""


def test_ctrl_c_cancels_the_script_and_a_forgotten_host_closes_at_exit():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + INTERRUPTED
    with subprocess.Popen([sys.executable, "-c", program], text=True, start_new_session=True, **pipes) as process:
        for expected in ("1\n", "2\n"):
            assert process.stdout.readline() == "ready\n"
            os.killpg(process.pid, signal.SIGINT)  # a terminal signals the whole group
            assert process.stdout.readline() == expected
        assert (process.wait(), process.stdout.read(), process.stderr.read()) == (0, "", "")
    with BlockingCodeMode() as cm:
        assert cm.session("kept").variable("n") == 2
