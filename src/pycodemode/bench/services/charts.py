"""A bar chart as a PNG, and reading one back."""

import struct
import zlib
from collections import Counter
from collections.abc import Mapping

COLOURS = {"red": b"\xd6\x27\x28", "green": b"\x2c\xa0\x2c", "blue": b"\x1f\x77\xb4", "orange": b"\xff\x7f\x0e"}
_WHITE = b"\xff\xff\xff"
_HEIGHT, _BAR, _GAP = 120, 40, 12


def draw_bars(heights: Mapping[str, int]) -> bytes:
    """A bar of each colour, up to 120 pixels high."""

    def line(level: int) -> bytes:
        bars = ((COLOURS[colour] if height >= level else _WHITE) * _BAR for colour, height in heights.items())
        return b"\0" + (_WHITE * _GAP).join([b"", *bars, b""])

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", len(heights) * (_BAR + _GAP) + _GAP, _HEIGHT, 8, 2, 0, 0, 0)
    pixels = zlib.compress(b"".join(line(level) for level in range(_HEIGHT, 0, -1)))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def bars_by_height(png: bytes) -> list[str]:
    """The colours in a chart from `draw_bars`, tallest first."""
    pixels = zlib.decompressobj().decompress(png.partition(b"IDAT")[2])
    areas = Counter({colour: pixels.count(value) for colour, value in COLOURS.items()})
    return [colour for colour, area in areas.most_common() if area]
