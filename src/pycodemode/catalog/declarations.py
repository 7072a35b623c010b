"""The compact Python that a model reads. It is a valid stub file, given the names in `typing` and `Text`.

Spaces are left out only where that saves tokens: `:str` is one, and `: str` two.
"""

import inspect
import math
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .annotations import Annotator, escape, quote
from .interface import Argument, read_inputs, read_result
from .names import python_name, words
from .stubs import parameter_list
from .types import NO_DEFAULT, Meaning, Members, Record, Scalar, stated

if TYPE_CHECKING:
    from .tool import Tool

_MAX_DEFAULT_CHARS = 80
_SHADOWING = frozenset({"str", "int", "float", "bool", "list", "dict"})
# Comments that a type checker or the parser would obey.
_DIRECTIVE = re.compile(r"(^|#)(\s*(?:type|mypy|pyright))\s*:")


class DeclarationWriter(Annotator):
    """Declares tools one after another. A type that two of them share is defined once."""

    def __init__(self, *, descriptions: bool, taken: Iterable[str] = ()) -> None:
        super().__init__(taken)
        self._descriptions = descriptions

    def declare(self, tool: "Tool") -> str:
        """The tool's function, after the types that it is the first to need."""
        defined = len(self.definitions)
        arguments, parameters, result = self._signature(tool)
        head = f"async def {tool.python_name}({', '.join(parameters)})->{result}:"
        lines = []
        if self._descriptions:
            lines = _paragraphs(tool.description)
            lines += (f"{name}: {note}" for name, argument in arguments.items() if (note := _note(argument.meaning)))
        if tool.observed:
            lines.append(f"Observed, not guaranteed: {'.json() gave ' * (result == 'Text')}{tool.observed}")
        function = f"{head}\n {docstring(lines, ' ')}" if lines else f"{head} ..."
        return "\n".join([*self.definitions[defined:], function])

    def signature(self, tool: "Tool") -> str:
        _, parameters, result = self._signature(tool)
        return f"{tool.path}({', '.join(parameters)})->{result}"

    def _signature(self, tool: "Tool") -> tuple[dict[str, Argument], list[str], str]:
        self.restart()
        self._taken.add(tool.python_name)
        inputs = read_inputs(tool.input_schema)
        parameters = parameter_list([self._parameter(*item) for item in inputs.arguments.items()], inputs)
        result = read_result(tool.output_schema)[1]
        return inputs.arguments, parameters, "Text" if result is None else self.annotate(result, result_hint(tool))

    def _parameter(self, name: str, argument: Argument) -> str:
        text = f"{name}:{self.annotate(argument.meaning, name)}"
        return f"{text}={_default(argument)}" if argument.optional else text

    def shown(self, members: Members) -> Members:
        return stated(members)

    def literal(self, values: list[str]) -> str:
        return f"Literal[{','.join(values)}]"

    def record_template(self, record: Record) -> str:
        total = any(field.required for field in record.fields.values())
        rows = []
        for key, field in record.fields.items():
            text = self.inner(field.type, key)
            note = _note(field.type.meaning, with_default=True) if self._descriptions else ""
            rows.append((key, f"NotRequired[{text}]" if total and not field.required else text, _comment(note)))
        option = "" if total else ", total=False"
        remark = _comment("other keys too") if record.others == "open" else ""
        if all(python_name(key) == key and not _shadows(key) for key in record.fields):
            body = "".join(f"\n {key}: {text}{note}" for key, text, note in rows)
            return f"class \0(TypedDict{option}):{remark}{body}"
        body = "".join(f"\n {quote(key)}: {text},{note}" for key, text, note in rows)
        return f'\0 = TypedDict("\0", {{{remark}{body}\n}}{option})'


def result_hint(tool: "Tool") -> str:
    """A name for what a tool gives: `get_issue` gives an `Issue`."""
    parts = words(tool.python_name)
    return "_".join(parts[1:] if len(parts) > 1 and parts[0] == "get" else [*parts[-2:], "result"])


def docstring(lines: list[str], indent: str) -> str:
    """A string literal that holds these lines as they are, whatever is in them."""
    text = f"\n{indent}".join(escape(line.replace("\\", "\\\\")) for line in lines).replace('"""', '""\\"')
    return f'"""{text} """' if text.endswith('"') else f'"""{text}"""'


def _paragraphs(text: str) -> list[str]:
    return [line.rstrip() for line in inspect.cleandoc(text).splitlines() if line.strip()]


def _shadows(key: str) -> bool:
    """Would this key, as a class's attribute, hide a type from the fields after it?"""
    return key in _SHADOWING or key[0].isupper() or key[0] == "_"


def _note(meaning: Meaning, *, with_default: bool = False) -> str:
    parts = meaning.description.split()
    if meaning.rules:
        parts.append(f"({meaning.rules})" if parts else meaning.rules)
    if with_default and meaning.default not in (NO_DEFAULT, None) and (default := _source(meaning.default)):
        parts.append(f"(default {default})")
    return " ".join(parts)


def _comment(text: str) -> str:
    return " # " + _DIRECTIVE.sub(r"\1\2 -", escape(text)) if text else ""


def _default(argument: Argument) -> str:
    """The default, where it is short and plainly of the declared type."""
    value = argument.parameter.default
    if argument.parameter.has_default and _belongs(value, stated(argument.meaning.members)):
        return _source(value) or "..."
    return "..."


def _belongs(value: Any, members: Members) -> bool:
    for member in members:
        if isinstance(member, Scalar):
            kind = "None" if value is None else type(value).__name__
            fits = kind == member.kind or (kind, member.kind) == ("int", "float")
            if fits and (member.values is None or value in member.values):
                return True
        elif isinstance(member, Record):
            if value == {} and not any(field.required for field in member.fields.values()):
                return True
        elif isinstance(value, list) and not member.prefix and len(value) < _MAX_DEFAULT_CHARS:
            items = () if member.item is None else stated(member.item.members)
            if all(not isinstance(item, list | dict) and _belongs(item, items) for item in value):
                return True
    return not members


def _source(value: Any) -> str | None:
    """A short value as Python."""
    text = None
    if isinstance(value, str):
        text = quote(value)
    elif value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)) or value == {}:
        text = repr(value)
    elif isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        text = f"[{', '.join(_source(item) or '...' for item in value)}]"
    return text if text and len(text) <= _MAX_DEFAULT_CHARS else None
