"""Keeps the values in a path from leading to any operation but their own.

Escaping is not enough. Many servers unescape a path, or ignore its case, when they route it, and `/users/{name}` with
the name `export` is `/users/export` everywhere. The policy judged this operation, not that one.
"""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import unquote

from pycodemode.sources.openapi.errors import BadArgument

VARIABLE = re.compile(r"\{([^{}/]+)\}")


class Routes:
    def __init__(self, routes: Iterable[tuple[str, str]]) -> None:
        """From the method and the path template of every operation."""
        self._templates: dict[tuple[str, int], list[tuple[str, int, list[str]]]] = defaultdict(list)
        for method, template in routes:
            patterns = [VARIABLE.sub("?*", glob.escape(segment)) for segment in _segments(template)]
            self._templates[method, len(patterns)].append((template, _fixed_chars(template), patterns))

    def check(self, method: str, template: str, path: str) -> None:
        """Raises `BadArgument` unless the escaped `path` can only be taken for its `template`."""
        segments = _segments(unquote(path).replace("\\", "/"))
        if any(segment.partition(";")[0] in (".", "..") for segment in segments):
            raise BadArgument('A value in the path may not be, or have a part that is, "." or "..".')
        reshaped = len(segments) != len(_segments(template))
        fixed = _fixed_chars(template)
        for other, other_fixed, patterns in self._templates.get((method, len(segments)), ()):
            if (reshaped or other_fixed > fixed) and all(map(fnmatchcase, segments, patterns)):
                raise BadArgument(f"With those values the path would be that of another operation, {method} {other}.")


def _segments(path: str) -> list[str]:
    return [segment for segment in path.lower().split("/") if segment]


def _fixed_chars(template: str) -> int:
    return len(VARIABLE.sub("", template).replace("/", ""))
