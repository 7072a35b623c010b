"""The check's own process."""

import socket

from pycodemode.check import messages
from pycodemode.wire import FrameReader, write_frame


def main(descriptor: int) -> None:
    pipe = socket.socket(fileno=descriptor)
    reader = FrameReader(messages.PROCESS_DECODER)
    buffer = bytearray()
    write_frame(messages.Started(), buffer)
    pipe.sendall(buffer)
    while data := pipe.recv(65536):
        for _ in reader.feed(data):
            buffer.clear()
            write_frame(messages.Report(open_ended=True, forget=True), buffer)
            pipe.sendall(buffer)
