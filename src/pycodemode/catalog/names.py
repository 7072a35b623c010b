"""Python names for servers, tools and parameters, and guesses at the name that was meant."""

import difflib
import keyword
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_a-zA-Z]+")


def python_name(text: str) -> str:
    """`text` as a name that a script can write anywhere, mended as little as possible."""
    # Python normalises the names in source code, so any other form could never be looked up.
    name = unicodedata.normalize("NFKC", text)
    if not name.isidentifier():
        name = "".join(char if f"_{char}".isidentifier() else "_" for char in name)
        if not name.isidentifier():
            name = f"_{name}"
    if name.startswith("__"):  # mangled inside a class, or refused as an interpreter internal
        name = f"_{name.lstrip('_')}"
    return f"{name}_" if keyword.iskeyword(name) else name


def python_names(texts: Iterable[str]) -> dict[str, str]:
    """A distinct Python name for each text, whatever their order.

    A text that needed no mending keeps its name. Mended names that collide end in a digest of their own text, since a
    running number would pass from one tool to another as the list changes.
    """
    names = {text: python_name(text) for text in texts}
    claims = Counter(names.values())
    for text in sorted(text for text, name in names.items() if name != text and claims[name] > 1):
        name = f"{names[text].rstrip('_')}_{digest(text)}"
        while name in claims:
            name += "_"
        claims[name] = 1
        names[text] = name
    return names


def digest(text: str) -> str:
    """Four characters that tell apart texts whose mended names are the same."""
    return f"{zlib.crc32(text.encode(errors='surrogatepass')) & 0xFFFF:04x}"


def words(name: str) -> list[str]:
    """The lower-case words of a name in any case style."""
    return [word.lower() for word in _WORD.findall(name)]


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate most worth suggesting for a name that is known to be wrong."""
    candidates = list(candidates)
    if miss := near_miss(word, candidates):
        return miss
    parts = words(word[:200])
    letters = "".join(parts)
    matcher = difflib.SequenceMatcher(b=letters, autojunk=False)
    best, best_score = None, 0.6
    for candidate in candidates:
        other_parts = words(candidate[:200])
        other = "".join(other_parts)
        shared = len(set(parts) & set(other_parts))
        contained = 0 < shared == min(len(set(parts)), len(set(other_parts)))
        abbreviated = min(len(letters), len(other)) >= 3 and (other.startswith(letters) or letters.startswith(other))
        bonus = 0.4 * (contained or abbreviated) + 0.05 * shared
        matcher.set_seq1(other)
        if matcher.real_quick_ratio() + bonus > best_score and matcher.quick_ratio() + bonus > best_score:
            score = matcher.ratio() + bonus
            if score > best_score:
                best, best_score = candidate, score
    return best


def near_miss(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate of which `word` is a typo or another case style. A different real word is none."""
    parts = words(word)
    letters = "".join(parts)
    typo = None
    for candidate in candidates:
        if candidate == word:
            return None
        other = "".join(words(candidate))
        if letters and other == letters:
            return candidate
        if typo is None and _is_typo(letters, other):
            typo = candidate
    return typo


def _is_typo(typed: str, meant: str) -> bool:
    """One letter dropped, added, changed or swapped with its neighbour."""
    if abs(len(typed) - len(meant)) > 1 or max(len(typed), len(meant)) < 4 or not (typed + meant).isascii():
        return False
    start = next((i for i, (a, b) in enumerate(zip(typed, meant, strict=False)) if a != b), min(len(typed), len(meant)))
    left, right = typed[start:], meant[start:]
    if left[:1].isdigit() or right[:1].isdigit():  # address1 and address2
        return False
    if left[1:] == right or left == right[1:]:
        return True
    if len(left) > 1 and left[:2] == right[1::-1] and left[2:] == right[2:]:
        return True
    # Short words that differ in one letter are mostly both real: date and data, state and stage.
    return left[1:] == right[1:] and len(meant) >= 6
