"""A token count that needs no tokenizer.

Each byte of the text is replaced by its class, and short runs of classes are counted. Their weights are a
least-squares fit to cl100k_base on prose, code, JSON, declarations and program messages in 17 languages.
"""

import math
import string
from collections.abc import Iterable


def _classes(default: bytes, members: dict[str, Iterable[int]]) -> bytes:
    table = bytearray(default * 256)
    for name, codes in members.items():
        for code in codes:
            table[code] = ord(name)
    return bytes(table)


_SHAPES = _classes(
    b".",
    {
        "a": string.ascii_lowercase.encode(),
        "A": string.ascii_uppercase.encode(),
        "0": string.digits.encode(),
        " ": b" \t",
        "n": b"\n",
        "x": range(0x80, 0x100),
    },
)
_SHAPE_WEIGHTS = {
    b"a": 0.17,
    b"A": 0.22,
    b"0": 0.64,
    b".": 0.21,
    b"n": 0.87,
    b" a": 0.12,
    b" 0": 1.15,
    b" .": 0.65,
    b"0a": 1.18,
    b"A0": 2.88,
    b"a.A": 0.92,
    b". a": 0.89,
    b".AA": 0.85,
    b"ana": 0.93,
}

# Spellings that are rare in English, and the first UTF-8 byte of each other script.
_LETTERS = _classes(
    b" ",
    {
        "v": b"aiou",
        "c": b"bcdfglmnprstvxy",
        "k": b"jkqz",
        "e": b"ehw",
        "L": range(0xC2, 0xCE),
        "G": [0xCE, 0xCF, *range(0xD4, 0xE4), 0xEF],
        "C": range(0xD0, 0xD4),
        "H": range(0xE4, 0xEF),
        "E": range(0xF0, 0xF8),
    },
)
_LETTER_WEIGHTS = {
    b"k": 0.74,
    b" c ": 0.63,
    b" vv": 2.57,
    b"v  ": 2.09,
    b"   ": 0.17,
    b"L": 1.71,  # Latin with accents
    b"G": 1.0,  # Greek, Arabic, Indic scripts, kana, symbols
    b"C": 0.52,  # Cyrillic
    b"H": 1.2,  # Han and Hangul
    b"E": 2.36,  # emoji
}


def estimate_tokens(text: str) -> int:
    data = text.encode(errors="surrogatepass")
    total = 0.0
    for table, weights in ((_SHAPES, _SHAPE_WEIGHTS), (_LETTERS, _LETTER_WEIGHTS)):
        classes = data.translate(table)
        total += sum(classes.count(run) * weight for run, weight in weights.items())
    return math.ceil(total)
