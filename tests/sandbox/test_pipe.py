"""A worker that misuses its pipe harms only itself."""

import asyncio
import os
import random
import struct
import tracemalloc

import msgspec

from pycodemode import wire
from tests.sandbox.bare import Peer, bare_pool


def frame(message):
    buffer = bytearray()
    wire.write_frame(message, buffer)
    return bytes(buffer)


def framed(body):
    return struct.pack("<I", len(body)) + body


async def test_large_and_held_messages_arrive_whole_and_in_order():
    async with bare_pool() as pool:
        peer = await Peer.of(pool)
        payloads = [b"a", random.Random(0).randbytes(10_000_000), b"b", b"c"]
        for number, payload in enumerate(payloads):
            peer.worker.send(wire.Reply(number, payload), more=True)
        assert [(await peer.next()).data for _ in payloads] == payloads


async def test_a_descriptor_waits_its_turn_behind_a_large_message(tmp_path):
    (tmp_path / "file").write_text("text")
    async with bare_pool() as pool:
        peer = await Peer.of(pool)
        peer.start("result = len(handed)  #" + "x" * 5_000_000)
        peer.start("result = os.read(handed[0], 9), len(handed)", fd=os.open(tmp_path / "file", os.O_RDONLY))
        await peer.next()
        assert (await peer.next()).output == ["(b'text', 1)"]


async def test_garbage_ends_that_worker_only():
    async with bare_pool() as pool:
        bystander = await Peer.of(pool)
        for garbage in (
            b"\xff" * 64,
            framed(b""),
            framed(b"\xc1"),
            framed(b"\x91" * 50_000),
            framed(msgspec.msgpack.encode(["Call", "one"])),
            framed(b"\x93\xa4Done\xa2ok\xdd\xff\xff\xff\xff"),
            frame(wire.Run("a message of the host's", 0, False, 0)),
            struct.pack("<I", wire.MAX_FRAME_BYTES + 1),
        ):
            peer = await Peer.of(pool)
            assert await peer.run(f"pipe.sendall({garbage})") == "sent something that is no message"
            assert not peer.worker.alive
        assert await bystander.value("result = 1") == 1


async def test_a_message_that_breaks_the_hosts_handler_ends_that_worker():
    failures = []
    asyncio.get_running_loop().set_exception_handler(lambda loop, context: failures.append(context["exception"]))
    async with bare_pool() as pool:
        peer = await Peer.of(pool)
        peer.worker.on_message = lambda message: 1 / 0
        assert await peer.run("1") == "sent a message that the host could not handle"
    assert [type(failure) for failure in failures] == [ZeroDivisionError]


async def test_a_flood_leaves_the_others_their_turn():
    async with bare_pool() as pool:
        flooder, bystander = await Peer.of(pool), await Peer.of(pool)
        flooding = asyncio.Event()
        flooder.worker.on_message = lambda message: flooding.set()
        flooder.start(f"while True: pipe.sendall({frame(wire.Cancel(1))} * 10_000)")
        await flooding.wait()
        assert [await bystander.value(f"result = {number}") for number in range(5)] == list(range(5))


async def test_a_worker_that_never_reads_is_ended(monkeypatch):
    monkeypatch.setattr(wire, "MAX_FRAME_BYTES", 2**20)
    async with bare_pool(memory_mb=20) as pool:
        for with_descriptors in (False, True):
            peer = await Peer.of(pool)
            peer.start("import time; time.sleep(99)")
            for _ in range(20 if with_descriptors else 60):
                descriptor = os.open(os.devnull, os.O_RDONLY) if with_descriptors else None
                peer.worker.send(wire.Reply(1, bytes(500_000)), fd=descriptor)
            assert await peer.next() == "left too many results unread"


def test_the_decoder_gives_messages_or_a_wire_error_whatever_it_is_fed():
    path = wire.ToolPath("git", None, "log")
    call = wire.Call(1, path, b"{}")
    done = wire.Done("ok", ["é", wire.Media(b"1", "image/png")], "", [wire.Fault(1, "x")], ["n"], ["b"], [call], [path])
    seeds = [frame(message) for message in (call, done, wire.Store("k", b"1", True), wire.Saved(b"1", ["a"], ["b"]))]
    chance, refused = random.Random(0), 0
    for _ in range(30_000):
        data = bytearray(b"".join(chance.choices(seeds, k=2)))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data))
            data[at : at + chance.choice([0, 1, 1, 1, 4])] = chance.randbytes(chance.choice([0, 1, 1, 1, 4]))
        reader, cut = wire.FrameReader(wire.HOST_DECODER), chance.randrange(len(data))
        try:
            messages = reader.feed(data[:cut]) + reader.feed(data[cut:])
        except wire.WireError:
            refused += 1
        else:
            assert all(isinstance(message, wire.FromWorker) for message in messages)
    assert 0 < refused < 30_000


async def test_a_frame_of_countless_small_items_does_not_multiply_in_the_host():
    async with bare_pool() as pool:
        peer = await Peer.of(pool)
        count = 3_000_000
        head = b"\x95\xa4Done\xa2ok\x90\xa0\xdd" + struct.pack(">I", count)
        head = struct.pack("<I", len(head) + 3 * count) + head
        tracemalloc.start()
        try:
            outcome = await peer.run(f"pipe.sendall({head} + b'\\x92\\x01\\xa0' * {count})")
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < 3 * 3 * count
        assert outcome == "sent something that is no message"
