"""Which keys of a result's objects are the names of fields, and which are data, such as ids or people.

A key alone is plainly a name (made of the words that APIs use), plainly data (no name is spelt so), or unclear.
An unclear key counts as a name only where the objects around it look like records, and not like maps.
"""

import re
from collections import defaultdict
from enum import Enum
from functools import lru_cache
from typing import Any

from pycodemode.catalog import shape_words

MAX_NAME_CHARS = 48
MAX_UNCLEAR = 30  # more keys than this, of one type and in no vocabulary, are a map's

_FIELD_WORDS = frozenset(shape_words.FIELD_WORDS.split())
_LAST_WORDS = frozenset(shape_words.LAST_WORDS.split())
_FIRST_WORDS = frozenset(shape_words.FIRST_WORDS.split())
_NUMBERED = frozenset(shape_words.NUMBERED.split())
_DOTTED_ENDINGS = frozenset(shape_words.DOTTED_ENDINGS.split())
_PERSONAL_NAMES = frozenset(shape_words.PERSONAL_NAMES.split())

_SPELLING = re.compile(r"(?:@odata\.|[_$@]{1,2})?[^\W\d_](?:[\w .:-]*\w)?")
_WORD = re.compile(r"(?:[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+)\d*|\d+[a-z]*")
_PERIOD = re.compile(r"\d{1,3}[hdwmy]")
_PART = re.compile(r"(?:address|line|street|level|phone|[xyz])[0-3]")
_NO_VOWEL = re.compile(r"[b-df-hj-np-tv-xz]{6}")
_PLURAL = re.compile(r"[a-z][A-Za-z_]+[^isu]s")
_ENDINGS = ("", ""), ("s", ""), ("es", ""), ("ies", "y"), ("d", ""), ("ed", ""), ("ied", "y"), ("ing", ""), ("ing", "e")


class Key(Enum):
    NAME = "name"
    UNCLEAR = "unclear"
    DATA = "data"


def words_of(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


def judge(columns: dict[Any, list[Any]], objects: int, *, rows: bool, hints: frozenset[str]) -> dict[Any, Key]:
    """Judge the keys of the `objects` found at one place. `columns` has each key's values; `rows` says it is a list."""
    verdicts = {key: _judge_alone(key, hints) for key in columns}
    unclear = [key for key, verdict in verdicts.items() if verdict is Key.UNCLEAR]
    if not unclear and Key.DATA not in verdicts.values():
        return verdicts
    passing = [key for key in unclear if len(columns[key]) * 2 <= objects]
    for key in unclear:
        if _repeats(key, columns[key][0]) or (len(passing) > 1 and len(columns[key]) * 2 <= objects):
            verdicts[key] = Key.DATA
    groups = _by_type(columns)
    for group in groups:
        names, data = (sum(verdicts[key] is verdict for key in group) for verdict in (Key.NAME, Key.DATA))
        doubts = [key for key in group if verdicts[key] is Key.UNCLEAR]
        twins = _twins(group, columns)
        uniform = len(groups) == 1 and not _is_wrapper(columns)
        if data * 4 >= len(group) or len(doubts) > MAX_UNCLEAR or (uniform and not rows and names * 2 <= len(group)):
            # Among a map's keys, one that happens to be a common word is data too.
            hidden = group if uniform and (names * 2 < len(group) or data >= names or twins) else doubts
        else:
            hidden = [key for key in doubts if key in twins]
        verdicts.update(dict.fromkeys(hidden, Key.DATA))
    return verdicts


def _judge_alone(key: object, hints: frozenset[str]) -> Key:
    if not isinstance(key, str) or len(key) > MAX_NAME_CHARS:
        return Key.DATA
    verdict, strange = _spelling(key)
    if verdict is Key.UNCLEAR and all(_is_among(word, hints) for word in strange):
        return Key.NAME
    return verdict


@lru_cache(maxsize=4096)
def _spelling(key: str) -> tuple[Key, tuple[str, ...]]:
    """The verdict on a key by itself, and those of its words that are in no vocabulary."""
    words = words_of(key.removeprefix("@odata."))
    strange = tuple(word for word in words if not _is_field_word(word))
    if not _SPELLING.fullmatch(key) or len(words) > 7 or key.count(" ") > 3 or any(map(_is_data_word, strange)):
        return Key.DATA, strange
    if "." in key.removeprefix("@odata.") or ":" in key:  # a file, a host or a tag, unless it is as in `http.status`
        return (Key.DATA if strange or words[-1] in _DOTTED_ENDINGS else Key.UNCLEAR), (key,)
    if sum(len(word) <= 2 for word in strange) > 2:  # random letters, split at each capital
        return Key.DATA, strange
    return (Key.NAME if not strange or _is_coined(key, words, len(words) - len(strange)) else Key.UNCLEAR), strange


def _is_coined(key: str, words: list[str], known: int) -> bool:
    """Is it a programmer's name, though one of its words is strange? People are seldom named in camelCase."""
    if not key.isidentifier() or len(words) < 2:
        return False
    camel = key[0].islower() and "_" not in key
    return words[-1] in _LAST_WORDS or words[0] in _FIRST_WORDS or (known > 0 if camel else known * 2 > len(words))


def _is_field_word(word: str) -> bool:
    return _is_among(word, _FIELD_WORDS) or word in _NUMBERED or bool(_PERIOD.fullmatch(word) or _PART.fullmatch(word))


def _is_among(word: str, vocabulary: frozenset[str]) -> bool:
    return any(
        word.endswith(ending) and (not ending or len(word) > 2) and word.removesuffix(ending) + plain in vocabulary
        for ending, plain in _ENDINGS
    )


def _is_data_word(word: str) -> bool:
    return not word.isalpha() or len(word) > 20 or word in _PERSONAL_NAMES or bool(_NO_VOWEL.search(word))


def _repeats(key: str, value: object) -> bool:
    """As in `{"octocat": {"login": "octocat"}}`."""
    return isinstance(value, dict) and len(value) < 100 and key in value.values()


def _is_wrapper(columns: dict[Any, list[Any]]) -> bool:
    """As in `{"widgets": [...]}`."""
    if len(columns) != 1:
        return False
    [(key, values)] = columns.items()
    return isinstance(values[0], list) and isinstance(key, str) and bool(_PLURAL.fullmatch(key[:MAX_NAME_CHARS]))


def _by_type(columns: dict[Any, list[Any]]) -> list[list[Any]]:
    """The keys, grouped by the type of their values. Those with only nulls go with the largest group."""
    groups: dict[type, list[Any]] = defaultdict(list)
    for key, values in columns.items():
        kind = type(next((value for value in values if value is not None), None))
        groups[float if kind is int else kind].append(key)
    nulls = groups.pop(type(None), [])
    ordered = sorted(groups.values(), key=len, reverse=True) or [[]]
    ordered[0] += nulls
    return ordered


def _twins(group: list[Any], columns: dict[Any, list[Any]]) -> set[Any]:
    """The keys that hold the same sort of record as another does, as a map's entries do."""
    sorts = defaultdict(list)
    for key in group:
        value = columns[key][0]
        if isinstance(value, list) and value:
            value = value[0]
        if isinstance(value, dict) and value:
            sorts[next(iter(value))].append(key)
    return {key for keys in sorts.values() if len(keys) > 1 for key in keys}
