"""YAML as the JSON that OpenAPI means by it.

PyYAML's own loader reads YAML 1.1, in which `no`, `on`, `12:30` and dates are not text, and `200:` is no string key.
Building from its parser's events is also several times quicker, and bounds nesting and what aliases expand to.
"""

import re
from dataclasses import dataclass
from typing import Any

import yaml

MAX_DEPTH = 200
MAX_ALIASED = 10_000_000  # characters that aliases stand for, in all

_CONSTANTS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
# With a leading zero it is a code, such as 007.
_NUMBER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")


@dataclass(slots=True)
class _Open:
    """A list or a mapping whose end has not come yet."""

    value: Any
    anchor: str | None = None
    start: int = 0
    key: str | None = None

    def add(self, value: Any, text: str | None) -> None:
        if isinstance(self.value, list):
            self.value.append(value)
        elif self.key is None:
            self.key = str(value) if text is None else text
        else:
            merged = value if isinstance(value, list) else [value]
            if self.key == "<<" and all(isinstance(part, dict) for part in merged):
                for part in merged:
                    self.value.update({key: item for key, item in part.items() if key not in self.value})
            else:
                self.value[self.key] = value
            self.key = None


def read_yaml(text: str) -> Any:
    """The first document. Raises `ValueError`, with the line."""
    try:
        return _build(text)
    except yaml.MarkedYAMLError as error:
        mark: Any = error.problem_mark
        raise ValueError(f"{error.problem}: line {mark.line + 1}, at {text[mark.index : mark.index + 1]!a}") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error).partition("\n")[0]) from None


def _build(text: str) -> Any:
    stack = [_Open([])]
    anchors: dict[str, tuple[Any, int]] = {}
    size = aliased = 0
    for event in yaml.parse(text, yaml.CBaseLoader):
        if isinstance(event, yaml.ScalarEvent):
            value = _plain(event.value) if event.implicit[0] else event.value
            size += len(event.value) + 1
            if event.anchor:
                anchors[event.anchor] = value, len(event.value) + 1
            stack[-1].add(value, event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Open({} if isinstance(event, yaml.MappingStartEvent) else [], event.anchor, size))
            size += 1
            if len(stack) > MAX_DEPTH:
                raise _fault(f"it nests more than {MAX_DEPTH} levels", event)
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = stack.pop()
            if closed.anchor:
                anchors[closed.anchor] = closed.value, size - closed.start
            stack[-1].add(closed.value, None)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _fault(f"the alias *{event.anchor} is undefined, or inside its own anchor", event)
            value, expanded = anchors[event.anchor]
            size, aliased = size + expanded, aliased + expanded
            if aliased > MAX_ALIASED:
                raise _fault(f"its aliases stand for more than {MAX_ALIASED:,} characters", event)
            stack[-1].add(value, None)
        elif isinstance(event, yaml.DocumentEndEvent):
            return stack[0].value[0]
    return None


def _plain(text: str) -> Any:
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] or number[2] else int(text)
    return _CONSTANTS.get(text, text)


def _fault(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
