"""One callable: its definition as a tool, and how JSON arguments reach it."""

import inspect
import sys
import typing
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Annotated, Any, get_args, get_origin

from pycodemode.errors import ConfigError
from pycodemode.sources.base import Json
from pycodemode.sources.functions.plain import holds_whole_float, plain
from pycodemode.sources.functions.results import output_of

_Parameter = inspect.Parameter
_EMPTY = _Parameter.empty
_SCALARS = frozenset({str, int, float, bool, type(None)})


def name_of(target: object) -> str:
    if not callable(target):
        hint = " Spread a list: Functions(*functions)." if isinstance(target, list | tuple) else ""
        raise ConfigError(f"Functions takes functions, not {type(target).__name__}.{hint}")
    name = getattr(target, "__name__", None)
    if name is None:
        return name_of(target.func) if isinstance(target, partial) else type(target).__name__
    if name == "<lambda>":
        raise ConfigError("A lambda has no name to give its tool. Use def, or set its __name__.")
    return str(name)


class Function:
    """`resolved` holds the annotations already evaluated, and is shared by the functions of one source."""

    def __init__(self, name: str, target: Callable[..., Any], read_only: bool, resolved: dict[Any, Any]) -> None:
        self._name, self._target = name, target
        self._rich: dict[str, Any] = {}  # arguments that Pydantic converts
        self._integers: dict[str, Any] = {}  # and those that it converts when 3.0 stands for 3
        self._positional: list[_Parameter] = []
        self._field_defaults: dict[str, Any] = {}
        written, fixed, doc = _unwrap(target)
        self.is_async = inspect.iscoroutinefunction(written)
        if inspect.isasyncgenfunction(written):
            raise ConfigError(f"{name} is an async generator, and a tool has one result. Return a list.")
        try:
            signature = inspect.signature(target)
        except ValueError:
            raise ConfigError(f"{name} has no signature. Wrap it in a function with annotations.") from None
        resolve = partial(_resolve, _namespace(written), resolved)
        parameters = [each for each in signature.parameters.values() if each.name not in fixed]
        self._fixed = fixed
        self.definition: Json = {"name": name, "inputSchema": self._input_schema(parameters, resolve)}
        returned = resolve(signature.return_annotation)
        if get_origin(returned) in (Awaitable, Coroutine):
            returned = (Any, *get_args(returned))[-1]
        output_schema, self.encode = output_of(returned)
        if doc:
            self.definition["description"] = inspect.cleandoc(doc) if "\n" in doc else doc.strip()
        if output_schema:
            self.definition["outputSchema"] = output_schema
        if read_only:
            self.definition["annotations"] = {"readOnlyHint": True}

    def call(self, arguments: Json) -> Any:
        if self._fixed and (taken := self._fixed.intersection(arguments)):
            raise TypeError(f"{self._name}() takes no argument {min(taken)!r}")
        if self._rich or self._integers:
            arguments = self._convert(arguments)
        if not self._positional:
            return self._target(**arguments)
        named = dict(arguments)
        first = [named.pop(each.name, each.default) for each in self._positional]
        return self._target(*(value for value in first if value is not _EMPTY), **named)

    def _convert(self, arguments: Json) -> Json:
        converted = arguments
        for name, value in arguments.items():
            if name in self._rich or (name in self._integers and type(value) is not int and holds_whole_float(value)):
                from pycodemode.sources.functions import rich

                annotation = self._rich[name] if name in self._rich else self._integers[name]
                converted = converted | {name: rich.convert(annotation, name, value)}
        for name, field in self._field_defaults.items():
            if name not in arguments:
                converted = converted | {name: field.get_default(call_default_factory=True)}
        return converted

    def _input_schema(self, parameters: list[_Parameter], resolve: Callable[[Any], Any]) -> Json:
        properties: Json = {}
        required: list[str] = []
        defaults: Json = {}
        schema: Json = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        for parameter in parameters:
            name, kind, default = parameter.name, parameter.kind, parameter.default
            annotation = resolve(parameter.annotation)
            if kind is _Parameter.VAR_POSITIONAL:
                continue
            if kind is _Parameter.VAR_KEYWORD:
                schema["additionalProperties"] = ((simple := plain(annotation)) and simple.schema) or True
                continue
            if kind is _Parameter.POSITIONAL_ONLY:
                self._positional.append(parameter)
            if type(default).__name__ == "FieldInfo":  # limit: int = Field(20, le=100)
                annotation, field = Annotated[annotation, default], default
                if field.is_required():
                    default = _EMPTY
                else:
                    self._field_defaults[name] = field
            if default is _EMPTY:
                required.append(name)
            elif type(default) in _SCALARS and default == default and default not in (float("inf"), float("-inf")):
                defaults[name] = default
            if simple := plain(annotation):
                properties[name] = simple.schema
                if simple.has_integer:
                    self._integers[name] = annotation
            else:
                properties[name] = {}
                self._rich[name] = annotation
        if self._rich:
            self._add_rich_schemas(schema)
        for name in defaults.keys() & properties.keys():
            properties[name] = properties[name] | {"default": defaults[name]}
        return schema

    def _add_rich_schemas(self, schema: Json) -> None:
        from pycodemode.sources.functions import rich

        for name, annotation in list(self._rich.items()):
            try:
                rich.schemas([annotation], "validation")
            except Exception:
                if name in schema["required"]:
                    raise ConfigError(
                        f"{self._name}: a script cannot pass {name}, since {inspect.formatannotation(annotation)} "
                        "has no JSON form. Change its type, or fix its value with functools.partial."
                    ) from None
                del self._rich[name], schema["properties"][name]  # it keeps its default
        found, definitions = rich.schemas(list(self._rich.values()), "validation")
        schema["properties"].update(zip(self._rich, found, strict=True))
        if definitions:
            schema["$defs"] = definitions


def _unwrap(target: Any) -> tuple[Any, frozenset[str], str | None]:
    """The function behind partials and callable objects, the keywords that partials fix, and the docstring.

    A fixed keyword is the application's choice, such as a token or a tenant, so a script may not see or replace it.
    """
    fixed: frozenset[str] = frozenset()
    doc = None
    while isinstance(target, partial):
        doc = doc or vars(target).get("__doc__")
        fixed, target = fixed.union(target.keywords), target.func
    if type(target) is FunctionType or inspect.isroutine(target) or inspect.isclass(target):
        return target, fixed, doc or target.__doc__
    call = type(target).__call__
    return (
        call if not hasattr(target, "__wrapped__") else target,
        fixed,
        (doc or (call.__doc__ if inspect.isfunction(call) else None) or target.__doc__),
    )


def _namespace(function: Any) -> dict[str, Any]:
    if hasattr(function, "__wrapped__"):
        function = inspect.unwrap(function)
    found: dict[str, Any] | None = getattr(function, "__globals__", None)
    return found or getattr(sys.modules.get(getattr(function, "__module__", "")), "__dict__", {})


def _resolve(namespace: dict[str, Any], resolved: dict[Any, Any], annotation: Any) -> Any:
    """Evaluate the strings in an annotation. One that names what only a type checker imports becomes Any."""
    if annotation is _EMPTY:
        return Any
    if type(annotation) is type:
        return annotation
    key = (id(namespace), annotation)
    try:
        return resolved[key]
    except KeyError:
        pass
    except TypeError:
        return annotation
    holder = SimpleNamespace(__annotations__={"value": annotation})
    try:
        # Locals of its own keep typing from reusing what the same string meant in another module.
        resolved[key] = typing.get_type_hints(holder, namespace, {}, include_extras=True)["value"]
    except (NameError, AttributeError, SyntaxError, TypeError):
        resolved[key] = Any
    return resolved[key]
