import asyncio
import gc
import os
import signal
import subprocess
import sys

import psutil
import pytest

from pycodemode import wire
from pycodemode.errors import ConfigError, SandboxError
from pycodemode.sandbox import Pool
from tests.sandbox.bare import FOLDER, Peer, bare_pool, has_ended, until


async def test_each_worker_is_new_and_has_the_same_hash_seed():
    async with bare_pool() as pool, bare_pool() as other:
        peers = await asyncio.gather(*(Peer.of(pool) for _ in range(20)), Peer.of(other))
        assert len({peer.worker.pid for peer in peers}) == 21
        code = "result = 'seen' in globals(), hash('text'); seen = 1"
        ((seen, _),) = {await peer.value(code) for peer in peers}
        assert not seen


async def test_real_workers_share_no_random_numbers():
    pool = Pool(imports=(), memory_mb=100, confined=True)
    try:
        drawn = [(await (await Peer.of(pool)).run("import random; random.random()")) for _ in range(5)]
    finally:
        await pool.aclose()
    assert len({float(done.output[0]) for done in drawn}) == 5


async def test_an_end_is_reported_once_and_output_outlasts_it():
    async with bare_pool() as pool:
        peer, killed = await Peer.of(pool), await Peer.of(pool)
        killed.worker.kill()
        said = wire.PRINTED_LENGTH.pack(3) + b"hi\xff"
        assert await peer.run(f"printed.write({said}); os._exit(3)") == "exited with status 3"
        assert not peer.worker.alive and peer.worker.printed() == "hi\ufffd"
        peer.start("1", fd=os.open(os.devnull, os.O_RDONLY))
        peer.worker.interrupt()
        peer.worker.close()
        await until(lambda: not psutil.pid_exists(killed.worker.pid))
        assert peer.events.empty() and killed.events.empty()


async def test_a_forged_length_of_output_is_bounded():
    async with bare_pool() as pool:
        peer = await Peer.of(pool)
        await peer.value("printed.write(b'\\xff' * 8)")
        assert len(peer.worker.printed()) < wire.PRINTED_BYTES


async def test_an_interrupt_reaches_the_script_and_its_time_is_counted():
    async with bare_pool() as pool:
        peer = await Peer.of(pool)
        await peer.value("import signal; signal.signal(signal.SIGINT, signal.default_int_handler)")
        before = peer.worker.cpu_seconds()
        peer.start("while True: pass")
        await until(lambda: peer.worker.cpu_seconds() > before + 0.05)
        peer.worker.interrupt()
        assert (await peer.next()).error.startswith("KeyboardInterrupt")


async def test_a_worker_that_computes_while_resting_or_hoards_threads_is_ended(monkeypatch):
    monkeypatch.setattr("pycodemode.sandbox.worker.RESTING_CPU_SECONDS", 0.1)
    async with bare_pool() as pool:
        busy, quiet, hoarder = [await Peer.of(pool) for _ in range(3)]
        busy.worker.resting = quiet.worker.resting = True
        assert await busy.run("while True: pass") == "kept computing after its script had ended"
        hoarder.start(
            "import _thread, time; _thread.stack_size(2**17)\n"
            "for _ in range(300): _thread.start_new_thread(time.sleep, (99,))\n"
            "time.sleep(99)"
        )
        assert await hoarder.next() == "started more than 256 threads"
        assert await quiet.value("result = 1") == 1


async def test_a_dead_template_or_spare_is_replaced():
    async with bare_pool() as pool:
        peer = await Peer.of(pool)
        template = psutil.Process(peer.worker.pid).parent()
        await until(lambda: len(pool._spares) >= 8)
        killed = list(pool._spares)
        for spare in killed:
            os.kill(spare.pid, signal.SIGKILL)
        await until(lambda: not any(spare.alive for spare in killed))
        assert await (await Peer.of(pool)).value("result = 1") == 1
        template.kill()
        assert await peer.next() == "ended with the process that had started it"
        assert await (await Peer.of(pool)).value("result = 2") == 2


async def test_cancelled_takes_and_closed_workers_leave_nothing_behind():
    gc.collect()
    descriptors = psutil.Process().num_fds()
    async with bare_pool() as pool:
        worker = await pool.take()
        template = psutil.Process(worker.pid).parent()
        for turns in range(40):
            taking = asyncio.ensure_future(pool.take())
            for _ in range(turns % 4):
                await asyncio.sleep(0)
            if not taking.cancel():
                taking.result().close()
        await until(lambda: not pool._coming and len(template.children()) == len(pool._spares) + 1)
        family = [template, *template.children()]
    await until(lambda: all(has_ended(process.pid) for process in family))
    assert psutil.Process().num_fds() == descriptors
    with pytest.raises(SandboxError, match="closed"):
        await pool.take()


async def test_closing_the_pool_fails_those_who_wait():
    async with bare_pool() as pool:
        taking = asyncio.ensure_future(pool.take())
        await asyncio.sleep(0)
    with pytest.raises(SandboxError, match="closed"):
        await taking


async def test_a_failed_start_says_why(tmp_path, monkeypatch):
    async with bare_pool("no_such_module") as pool:
        with pytest.raises(ConfigError, match="No module named 'no_such_module'.*take it out of `imports`"):
            await pool.take()
    (tmp_path / "fatal.py").write_text("import os; os.write(2, b'last words'); os._exit(5)")
    monkeypatch.syspath_prepend(tmp_path)
    async with bare_pool("fatal") as pool:
        with pytest.raises(SandboxError, match="exited with status 5. last words"):
            await pool.take()


def test_windows_is_pointed_to_wsl():
    code = """
import asyncio, os, socket, subprocess, sys
sys.modules.update(fcntl=None, resource=None)
del os.uname, os.fork, os.killpg, os.pread, socket.AF_UNIX, socket.SCM_RIGHTS, sys.modules["signal"].SIGKILL
sys.platform = "win32"
from pycodemode.sandbox import Pool
Pool(imports=(), memory_mb=1, confined=True).start()
"""
    assert "inside WSL" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


HOST = """
import asyncio, os, signal, sys
from bare import Peer, bare_pool

async def main():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    async with bare_pool() as pool:
        peer = await Peer.of(pool)
        await peer.value("import signal; signal.signal(signal.SIGINT, signal.SIG_DFL)")
        os.killpg(0, signal.SIGINT)  # as the terminal does
        await peer.value("1")
        peer.start("while True: pass")
        if sys.argv[1] == "a fork" and os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
        print(peer.worker.pid, flush=True)
        await asyncio.sleep(99)

asyncio.run(main())
"""


@pytest.mark.parametrize("beside", ["nothing", "a fork", "the template killed too"])
async def test_ctrl_c_misses_workers_and_none_outlives_a_killed_host(beside):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-Bc", HOST, beside], cwd=FOLDER, start_new_session=True, **pipes) as host:
        template = psutil.Process(int(host.stdout.readline())).parent()
        family = [template, *template.children()]
        if beside == "the template killed too":
            psutil.Process(host.pid).suspend()
            template.kill()
        host.kill()
        await until(lambda: all(has_ended(process.pid) for process in family))
